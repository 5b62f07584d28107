#pragma once

#include <filesystem>

#include "trainers/flags/train_flags.h"
#include "trainers/job.h"
#include "trainers/starting_point.h"

#include "mantissa/models/hyperparameters.h"
#include "mantissa/train/run.h"

namespace mantissa::apps {

/// What the trainers share. Make it before reading any data, so that a bad flag is reported before a
/// download.
class Training {
 public:
  Training(const TrainFlags& flags, const models::Hyperparameters& defaults, bool gains_from_cpu_bf16);

  Device device() const { return device_; }
  const models::Hyperparameters& hyperparameters() const { return hyperparameters_; }
  const StartingPoint& start() const { return start_; }

  const amp::Policy& policy() const { return policy_; }
  /// The run's input files, which it must never replace.
  std::vector<std::filesystem::path> inputs(const Job& job) const;

  /// Prints the banner, and then the plan or else trains, showing its progress and its results.
  void run(const Job& job) const;
  /// Throws for any setting that a run would refuse.
  void check(const Job& job) const {
    with_trainer(job, [](train::Trainer&, train::RunOptions&) {});
  }
  /// Trains into the folder of --out, and prints nothing.
  train::RunSummary run_with_listener(const Job& job, train::RunListener& listener) const;

 private:
  using Use = std::function<void(train::Trainer& trainer, train::RunOptions& options)>;

  void with_trainer(const Job& job, const Use& use) const;
  train::Settings settings_of(const Job& job, const train::Trainer& trainer, int64_t warmup) const;

  const TrainFlags& flags_;
  Device device_;
  amp::Policy policy_;
  train::TrainerOptions trainer_options_;
  models::Hyperparameters hyperparameters_;
  StartingPoint start_;
};

using JobUse = std::function<void(const Training& training, const Job& job)>;

}  // namespace mantissa::apps
