#pragma once

#include <span>

#include "mantissa/core/tensor.h"
#include "mantissa/ops/step_rules.h"

// The kernels that end a training step. All that changes from one step to the next reaches them in tensors of
// rank 0, so a device can decide to skip a step without asking the host: a step counts if its gradient norm
// is finite.

namespace mantissa::ops {

/// The norm of all the f32 `gradients` over `loss_scale`. It is finite only if the true gradients all are,
/// and `loss` is too. `loss` may be undefined.
Tensor gradient_norm(std::span<const Tensor> gradients, const Tensor& loss_scale, const Tensor& loss);

/// One parameter and its optimiser state. What the rule does not use is undefined.
struct UpdateTarget {
  Tensor weight;
  Tensor gradient;
  Tensor first_moment;   ///< f32, in the weight's layout.
  Tensor second_moment;  ///< The same.
  Tensor update_count;   ///< i64.
  Tensor working_copy;   ///< Receives the new weight, rounded.
};

struct StepSignals {
  Tensor gradient_norm;
  Tensor loss_scale;
  Tensor rate_factor;
  float max_norm = math::infinity;
  bool rounds_stochastically = false;  ///< For weights of 16 bits.
};

/// Unscales, clips, updates and re-casts in one pass. A step that does not count changes no value.
void update_parameters(const FusedRule& rule, std::span<UpdateTarget> targets, const StepSignals& signals);

/// Two tensors of one dtype that are packed in one order.
struct Reversal {
  Tensor current, earlier;
};

/// Copies each `earlier` over its `current`, unless the one bool `counted` is true. None may overlap another.
void revert_unless(const Tensor& counted, std::span<Reversal> reversals);

/// Reads `factors` at `position`, or its last entry if that is beyond. A step that counts then adds 1 to
/// `position`.
Tensor advance_schedule(const Tensor& factors, Tensor& position, const Tensor& gradient_norm);

void update_loss_scale(const ScalerRule& rule, const Tensor& gradient_norm, Tensor& scale, Tensor& counters);

/// Rises whenever the device skips a step, under any scaler, with the scale at its floor. Ask once a step. A
/// GPU is never left idle for the answer, which may be up to ten steps old.
int64_t futile_skips_so_far(Device device);

}  // namespace mantissa::ops
