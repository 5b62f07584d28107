#pragma once

#include <cmath>

#include "mantissa/train/run.h"

namespace mantissa::train {

/// Under which name a checkpoint has the best epoch's tensors, as a Trainer names them.
inline constexpr const char* best_tensors_prefix = "extra.best.tensors.";

/// The tensors of RunOptions::state, as "state.NAME.*".
TensorMap users_state(const RunOptions& options);

/// Follows the validation metrics, to keep the best weights and to say when to stop early.
class BestEpoch {
 public:
  /// Throws an InputError for options that cannot work.
  BestEpoch(Trainer& trainer, const RunOptions& options);

  /// Takes the validation metrics of the model as it is after `step`.
  void consider(int64_t step, const Metrics& metrics);
  /// Whether the run is out of patience, or would be after `more` further epochs without improvement.
  bool is_out_of_patience(int64_t more = 0) const;
  /// The step whose weights are kept, or 0 if none are.
  int64_t step() const { return tensors_.empty() ? 0 : step_; }
  /// Gives the model and the user's state the values that were kept, and returns their validation metrics.
  const Metrics& restore();
  /// The name of the metric, once it has seen one.
  const std::string& monitor() const { return monitor_; }

  /// For the checkpoint, as "best.*". It is empty until there has been a validation.
  TensorMap state() const;
  /// The run's settings, and with them those that a resumed run must repeat if the checkpoint has such state.
  Settings settings() const;
  static TensorMap read_state(const std::filesystem::path& checkpoint);
  void load_state(const TensorMap& state);

 private:
  /// All that an evaluation depends on.
  TensorMap live_tensors() const;
  void choose_monitor(const Metrics& metrics);
  /// The monitored value, with the sign that makes more better.
  double score_of(const Metrics& metrics) const;

  Trainer& trainer_;
  const RunOptions& options_;
  std::string monitor_;
  int64_t step_ = 0;
  Metrics metrics_;                   ///< Those of the best epoch. Empty until one is finite.
  TensorMap tensors_;                 ///< Copies on the CPU, where there is more room than on a GPU.
  double score_to_beat_ = -HUGE_VAL;  ///< That of the last epoch that improved by more than min_delta.
  int64_t epochs_without_improvement_ = 0;
};

}  // namespace mantissa::train
