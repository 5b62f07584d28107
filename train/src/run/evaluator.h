#pragma once

#include "run/best_epoch.h"
#include "run/folder/run_folder.h"

namespace mantissa::train {

/// Makes a run's evaluations, logs them, and tells those who follow them.
class Evaluator {
 public:
  Evaluator(Trainer& trainer, Task& task, const RunOptions& options, RunFolder& folder, BestEpoch& best,
            RunListener& listener)
      : trainer_(trainer),
        task_(task),
        options_(options),
        folder_(folder),
        best_(best),
        listener_(listener) {}

  /// After an epoch or the last step. It measures the validation set, or without one the test set.
  void evaluate(Progress& progress);
  /// Gives the run's final metrics, after the last evaluate(). With a validation set, it first goes back to
  /// the best weights and tests those.
  Metrics finish(const Progress& progress);

 private:
  Metrics validate(Progress& progress);
  Metrics test(const Progress& progress, bool is_final);
  Metrics measure(Metrics (Task::*evaluation)());

  Trainer& trainer_;
  Task& task_;
  const RunOptions& options_;
  RunFolder& folder_;
  BestEpoch& best_;
  RunListener& listener_;
  Metrics latest_;
  bool has_validation_set_ = false;
};

}  // namespace mantissa::train
