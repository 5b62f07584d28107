#include "mantissa/ops/update.h"

#include "backend.h"
#include "walk.h"

#include "mantissa/core/random.h"

namespace mantissa::ops {

Tensor gradient_norm(std::span<const Tensor> gradients, const Tensor& loss_scale, const Tensor& loss) {
  Tensor result = Tensor::empty({}, loss_scale.options());
  backend(loss_scale).gradient_norm(gradients, loss_scale, loss, result);
  return result;
}

void update_parameters(const UpdateRule& rule, std::span<UpdateTarget> targets, const StepSignals& signals) {
  int64_t blocks = 0;
  for (const UpdateTarget& target : targets) blocks += divide_up(target.weight.numel(), roundings_per_block);
  const RandomSequence dither =
      signals.rounds_stochastically ? draw_random(RandomStream::rounding, blocks) : RandomSequence();
  backend(signals.gradient_norm)
      .update_parameters(rule, targets, signals, signals.rounds_stochastically ? &dither : nullptr);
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
