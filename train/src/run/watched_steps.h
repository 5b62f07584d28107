#pragma once

#include "run/folder/run_folder.h"

namespace mantissa::train {

/// Takes a run's steps, with whichever of the plan, the statistics and the profile is due, and writes those.
class WatchedSteps {
 public:
  WatchedSteps(Trainer& trainer, Task& task, const RunOptions& options, RunFolder& folder)
      : trainer_(trainer), task_(task), options_(options), folder_(folder), profiler_(trainer) {}

  /// On the task's current batch. `progress` already counts this step. One after which the run may stop early
  /// is measured, as a last step is.
  StepResult step(const Progress& progress, bool may_stop_early);
  /// Of the last step.
  Diagnosis diagnose() const;
  /// Writes the last step's statistics, and the profile so far.
  void write_owed(const Progress& progress);
  /// Writes the same, and adds the findings and the profile to `summary`.
  void finish(RunSummary& summary);

 private:
  bool wants_profile() const;
  StepResult profiled_step();

  Trainer& trainer_;
  Task& task_;
  const RunOptions& options_;
  RunFolder& folder_;
  Profiler profiler_;
  double profiled_seconds_ = 0;
  bool has_plan_ = false;
  /// The last step's statistics are logged later, as a run that resumes from there must log what an
  /// uninterrupted one would.
  bool owes_statistics_ = false;
};

}  // namespace mantissa::train
