#pragma once

#include "mantissa/autograd/tape.h"
#include "mantissa/core/tensor_map.h"

namespace mantissa::amp {

/// The defaults are dynamic scaling.
struct LossScaling {
  double initial_scale = 0x1p16;
  double min_scale = 1;
  double max_scale = 0x1p24;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  int64_t growth_interval = 2000;  ///< Clean steps in a row before the scale grows.
  int64_t max_futile_skips = 20;  ///< Skips in a row at `min_scale` that end training with a DivergenceError.

  static LossScaling fixed(double scale) {
    return {.initial_scale = scale, .min_scale = scale, .max_scale = scale};
  }
  /// Steps with non-finite values are still skipped and counted.
  static LossScaling none() { return fixed(1); }
};

/// Multiplies the loss before backward, so that small gradients survive fp16, and adapts the factor.
///
///     scaler.backward(tape, loss);
///     optimizer.step(scaler);
///
/// There is nothing to unscale by hand: Parameter::grad() and the optimisers always see true gradients.
class LossScaler {
 public:
  explicit LossScaler(const LossScaling& scaling = {}, Device device = Device::cpu);
  LossScaler(const LossScaler&) = delete;
  LossScaler& operator=(const LossScaler&) = delete;

  /// Adds the gradient of `weight * loss` to the parameters'. To accumulate, call it for each micro-batch.
  void backward(Tape& tape, const Tensor& loss, double weight = 1);

  const LossScaling& scaling() const { return scaling_; }
  float scale() const { return scale_.item(); }
  int64_t skipped_steps() const;
  /// Tries that overflowed and were repeated, which are not among the skipped steps.
  int64_t retried_steps() const;
  /// Skips in a row that found the scale at its floor.
  int64_t futile_skips() const;
  /// What that streak shows, as the start of a message.
  std::string describe_skips() const;
  /// Whether that streak has reached `max_futile_skips`.
  bool has_diverged() const { return futile_skips() >= scaling_.max_futile_skips; }
  /// Throws the DivergenceError that is due, if one is.
  void check_progress() const;
  /// Skips in a row that a lower scale would not have saved. Steps that it is not asked after may be missed.
  int64_t incurable_skips();
  /// For training that ends here, after `updates` steps that counted. Throws if it would have diverged had it
  /// gone on.
  void check_ending(int64_t updates);
  /// The scaler's own tensors, to save or to load into.
  TensorMap state() const { return {{"scale", scale_}, {"counters", counters_}}; }

  // The rest is for optimisers.

  struct Pending {
    Tensor scale;  ///< What this step's gradients carry. It keeps its value when the scale moves on.
    Tensor loss;   ///< The weighted sum of this step's losses, unscaled.
  };
  /// Undefined tensors if backward() has not run since the last update().
  const Pending& pending() const { return pending_; }
  void discard_pending() { pending_ = {}; }
  void replace_pending_loss(Tensor loss) { pending_.loss = std::move(loss); }
  /// check_progress() before a step changes anything. It never leaves a GPU idle, so there it may be late.
  void check_progress_so_far();
  /// Ends a step, which overflowed unless `gradient_norm` is finite.
  void update(const Tensor& gradient_norm);
  /// Counts the step that was just skipped as a retry instead.
  void count_as_retry();

 private:
  int64_t counter(int index) const;
  bool last_loss_was_finite() const;

  LossScaling scaling_;
  Tensor scale_;
  Tensor counters_;
  Pending pending_;
  Tensor last_loss_;
  bool is_last_step_judged_ = true;
  int64_t incurable_skips_ = 0;
  int64_t futile_skips_seen_ = 0;
  int64_t checks_ = 0;
};

}  // namespace mantissa::amp
