#include "mantissa/ops/update.h"

#include "backend.h"

namespace mantissa::ops {

Tensor gradient_norm(std::span<const Tensor> gradients, const Tensor& loss_scale, const Tensor& loss) {
  Tensor result = Tensor::empty({}, loss_scale.options());
  backend(loss_scale).gradient_norm(gradients, loss_scale, loss, result);
  return result;
}

void update_parameters(const UpdateRule& rule, std::span<UpdateTarget> targets, const StepSignals& signals) {
  backend(signals.gradient_norm).update_parameters(rule, targets, signals);
}

Tensor advance_schedule(const Tensor& factors, Tensor& position, const Tensor& gradient_norm) {
  Tensor result = Tensor::empty({}, factors.options());
  backend(factors).advance_schedule(factors, position, gradient_norm, result);
  return result;
}

void update_loss_scale(const ScalerRule& rule, const Tensor& gradient_norm, Tensor& scale, Tensor& counters) {
  backend(scale).update_loss_scale(rule, gradient_norm, scale, counters);
}

int64_t futile_skips_so_far(Device device) { return backend(device).futile_skips_so_far(); }

}  // namespace mantissa::ops
