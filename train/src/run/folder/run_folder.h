#pragma once

#include "run/folder/event_file.h"
#include "run/folder/written_files.h"

#include "mantissa/amp/plan.h"
#include "mantissa/core/growing_file.h"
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

  /// Removes an overwriting run that never reached a checkpoint, unless it has a diagnosis.
  ~RunFolder();
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  /// Where it writes now.
  const fs::path& path() const { return files_ ? files_->folder() : options_.folder; }
  fs::path checkpoint_path() const { return path() / checkpoint_file; }
  /// A run that was killed before its first checkpoint resumes from its start.
  bool has_checkpoint_to_resume() const;

  /// Cuts the logs back to where they were at the checkpoint, and writes the files of the options. A run that
  /// replaces another starts in a folder of its own.
  void begin(int64_t metrics_bytes, int64_t statistics_bytes, bool has_steps_to_take);
  /// For the end of a message: where the run that this is to replace is. Empty if there is none.
  std::string describe_replaced_run() const;

  /// Hard-links the checkpoint, so that it survives the next save. False if there is none, or the file system
  /// has no hard links.
  bool keep_previous_checkpoint() const;
  void drop_previous_checkpoint() const;
  void restore_previous_checkpoint() const;
  /// Removes the summary, which is now stale, and moves an overwriting run into the old run's place.
  void after_checkpoint();

  /// Appends a line to metrics.jsonl, and the same to the event file.
  void log(const Progress& progress, const Metrics& metrics, bool is_of_best_weights = false);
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
  /// Writes the weights, the options' results, the summary and the report, and deletes the
  /// run that this replaces. `monitor` names the metric that was followed, if one was.
  void finish(Trainer& trainer, const RunSummary& summary, const std::string& monitor) const;

 private:
  void check_earlier_run() const;
  void check_files_are_writable() const;
  WrittenFiles subfolder(const char* name) const {
    return WrittenFiles(options_.folder / name, options_.inputs);
  }

  const RunOptions& options_;
  bool writes_ = ranks().is_first();
  std::unique_ptr<WrittenFiles> files_;
  std::unique_ptr<GrowingFile> metrics_, statistics_;
  std::optional<EventFile> events_;
  /// The files of the run being overwritten, until this one has a checkpoint.
  std::unique_ptr<WrittenFiles> earlier_files_;
  std::unique_ptr<GrowingFile> earlier_lock_;
};

}  // namespace mantissa::train
