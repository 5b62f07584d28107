#pragma once

#include "run/run_folder.h"

namespace mantissa::train {

/// Takes a run's steps, with whichever of the plan, the statistics and the profile is due, and writes those.
class WatchedSteps {
 public:
  WatchedSteps(Trainer& trainer, const RunOptions& options, RunFolder& folder)
      : trainer_(trainer), options_(options), folder_(folder), profiler_(trainer) {}

  /// `progress` already counts this step.
  StepResult step(const Progress& progress, const std::function<Tensor()>& loss);
  /// Writes the last step's statistics, and the profile so far.
  void write_owed(const Progress& progress);
  /// Writes the same, and adds the findings and the profile to `summary`.
  void finish(RunSummary& summary);

 private:
  bool wants_profile() const;
  StepResult profiled_step(const std::function<Tensor()>& loss);

  Trainer& trainer_;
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
