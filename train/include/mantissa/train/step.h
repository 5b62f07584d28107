#pragma once

#include <limits>
#include <vector>

#include "mantissa/amp/loss_scaler.h"

namespace mantissa::train {

class Optimizer;

struct StepOptions {
  /// The true gradients are scaled down together if their joint norm is greater.
  double max_grad_norm = std::numeric_limits<double>::infinity();
  /// Rounds the update of a weight that is stored in 16 bits stochastically, so that none is lost on average.
  /// A recipe that asks for this gets it anyway.
  bool stochastic_rounding = false;

  /// Throws an InputError for a value out of range.
  void check() const;
};

/// What a step did. Its values stay on the device until they are asked for.
class StepResult {
 public:
  StepResult(Tensor loss, Tensor loss_scale, Tensor grad_norm)
      : loss_(std::move(loss)), loss_scale_(std::move(loss_scale)), grad_norm_(std::move(grad_norm)) {}

  /// Unscaled. Only a step taken with a LossScaler, as a Trainer's is, has seen the loss.
  float loss() const { return seen_loss().item(); }
  /// Adds the loss to an f32 tensor on the same device if the step counted, without waiting for it.
  void add_loss_to(const Tensor& total) const;
  float loss_scale() const { return loss_scale_.item(); }
  /// Of the true gradients, before clipping.
  float grad_norm() const { return grad_norm_.item(); }
  /// Whether the loss or a gradient was not finite, so that no weight, moment, schedule, buffer or history
  /// changed.
  bool skipped() const;
  /// The same as a boolean tensor that is true if the step counted.
  Tensor counted() const;

 private:
  const Tensor& seen_loss() const;

  Tensor loss_, loss_scale_, grad_norm_;
};

/// Ends a step for several optimisers as one transaction: unscale, check, clip, update. All update or none
/// does, and with them go the buffers and the recipe's histories of the passes behind their gradients.
StepResult step(const std::vector<Optimizer*>& optimizers, amp::LossScaler& scaler,
                const StepOptions& options = {});

}  // namespace mantissa::train
