#pragma once

#include <fstream>

#include "mantissa/train/run.h"

namespace mantissa::train {

/// The files of one run.
class RunFolder {
 public:
  /// Creates the folder, and refuses one that holds an earlier run unless the options say what to do with it.
  explicit RunFolder(const RunOptions& options);

  std::filesystem::path checkpoint_path() const { return path_ / "checkpoint.safetensors"; }

  /// Keeps the first `bytes` of metrics.jsonl, removes the other files of a run that is being overwritten,
  /// and writes those of the options.
  void begin(int64_t bytes);
  /// Appends a line to metrics.jsonl.
  void log(const Progress& progress, const Metrics& metrics);
  int64_t logged_bytes() const { return logged_bytes_; }

  /// Writes the weights, the summary and the report.
  void finish(const Trainer& trainer, const RunSummary& summary) const;

 private:
  std::filesystem::path metrics_path() const { return path_ / "metrics.jsonl"; }

  std::filesystem::path path_;
  Settings settings_;
  std::map<std::string, std::string> files_;
  std::vector<std::string> reserved_files_;
  bool overwrites_;
  std::ofstream metrics_;
  int64_t logged_bytes_ = 0;
};

}  // namespace mantissa::train
