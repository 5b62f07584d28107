#pragma once

#include "log_file.h"
#include "run_files.h"

#include "mantissa/amp/plan.h"
#include "mantissa/core/ranks.h"
#include "mantissa/train/run.h"

namespace mantissa::train {

/// The files of one run. On any rank but the first it writes nothing, and only the first may handle a
/// checkpoint.
class RunFolder {
 public:
  /// Creates and locks the folder, and refuses one that holds an earlier run unless the options say what to
  /// do with it.
  explicit RunFolder(const RunOptions& options);

  std::filesystem::path checkpoint_path() const { return path_ / checkpoint_file; }
  /// A run that was killed before its first checkpoint resumes from its start.
  bool has_checkpoint_to_resume() const;

  /// Cuts the logs back to where they were at the checkpoint, removes the other files of a run that is being
  /// overwritten, and writes those of the options.
  void begin(int64_t metrics_bytes, int64_t statistics_bytes, bool has_steps_to_take);
  bool replaces_results() const;

  /// Gives the checkpoint a second name, under which it outlasts the next. False if there is none, or the
  /// file system cannot.
  bool keep_previous_checkpoint() const;
  void drop_previous_checkpoint() const;
  void restore_previous_checkpoint() const;
  /// Once the checkpoint has moved on, the summary of an earlier finish is wrong.
  void mark_unfinished() const;

  /// Appends a line to metrics.jsonl.
  void log(const Progress& progress, const Metrics& metrics);
  void log(const Progress& progress, const amp::Statistics& statistics);
  int64_t metrics_bytes() const { return metrics_ ? metrics_->size() : 0; }
  int64_t statistics_bytes() const { return statistics_ ? statistics_->size() : 0; }
  /// So that after a power cut no checkpoint is ahead of the logs.
  void sync_logs() const;

  void write_plan(const amp::Policy& policy, const std::vector<amp::PlannedOp>& plan) const;
  void write_profile(const Profiler& profiler) const;
  /// With the `error` that ends the run, if one does, it also writes the report.
  void write_diagnosis(int64_t step, const Diagnosis& diagnosis, const std::string& error = "") const;
  void write_report() const;
  /// Writes the weights, the summary and the report.
  void finish(const Trainer& trainer, const RunSummary& summary) const;

 private:
  std::filesystem::path metrics_path() const { return path_ / metrics_file; }
  void check_earlier_run() const;

  const RunOptions& options_;
  std::filesystem::path path_;
  bool writes_ = ranks().is_first();
  std::optional<LogFile> metrics_, statistics_;
};

}  // namespace mantissa::train
