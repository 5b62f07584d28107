#pragma once

#include "log_file.h"

#include "mantissa/train/run.h"

namespace mantissa::train {

/// The files of one run.
class RunFolder {
 public:
  /// Creates and locks the folder, and refuses one that holds an earlier run unless the options say what to
  /// do with it.
  explicit RunFolder(const RunOptions& options);

  std::filesystem::path checkpoint_path() const { return path_ / checkpoint_file; }
  /// A run that was killed before its first checkpoint resumes from its start.
  bool has_checkpoint_to_resume() const;

  /// Keeps the first `bytes` of metrics.jsonl, removes the other files of a run that is being overwritten,
  /// and writes those of the options.
  void begin(int64_t bytes);
  /// Appends a line to metrics.jsonl.
  void log(const Progress& progress, const Metrics& metrics);
  int64_t logged_bytes() const { return metrics_->size(); }
  /// So that after a power cut no checkpoint is ahead of the log.
  void sync_log() const { metrics_->sync(); }

  /// Writes the weights, the summary and the report.
  void finish(const Trainer& trainer, const RunSummary& summary) const;

 private:
  std::filesystem::path metrics_path() const { return path_ / "metrics.jsonl"; }
  void check_earlier_run(bool has_begun) const;

  const RunOptions& options_;
  std::filesystem::path path_;
  std::optional<LogFile> metrics_;
};

}  // namespace mantissa::train
