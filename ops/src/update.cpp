#include "mantissa/ops/update.h"

#include "backend.h"
#include "walk.h"

#include "mantissa/core/random.h"

namespace mantissa::ops {

MANTISSA_KERNEL(gradient_norm, void(std::span<const Tensor> gradients, const Tensor& loss_scale,
                                    const Tensor& loss, Tensor& result))
/// With `dither`, a 16-bit weight is rounded stochastically. Each target takes the next blocks of it.
MANTISSA_KERNEL(update_parameters, void(const FusedRule& rule, std::span<UpdateTarget> targets,
                                        const StepSignals& signals, const RandomSequence* dither))
MANTISSA_KERNEL(revert_unless, decltype(ops::revert_unless))
MANTISSA_KERNEL(advance_schedule,
                void(const Tensor& factors, Tensor& position, const Tensor& gradient_norm, Tensor& result))
MANTISSA_KERNEL(update_loss_scale,
                void(const ScalerRule& rule, const Tensor& gradient_norm, Tensor& scale, Tensor& counters))
MANTISSA_KERNEL(futile_skips_so_far, int64_t())

Tensor gradient_norm(std::span<const Tensor> gradients, const Tensor& loss_scale, const Tensor& loss) {
  Tensor result = Tensor::empty({}, loss_scale.options());
  gradient_norm_kernel(loss_scale.device())(gradients, loss_scale, loss, result);
  return result;
}

void update_parameters(const FusedRule& rule, std::span<UpdateTarget> targets, const StepSignals& signals) {
  int64_t blocks = 0;
  for (const UpdateTarget& target : targets) blocks += divide_up(target.weight.numel(), roundings_per_block);
  const RandomSequence dither =
      signals.rounds_stochastically ? draw_random(RandomStream::rounding, blocks) : RandomSequence();
  update_parameters_kernel(signals.gradient_norm.device())(rule, targets, signals,
                                                           signals.rounds_stochastically ? &dither : nullptr);
}

void revert_unless(const Tensor& counted, std::span<Reversal> reversals) {
  revert_unless_kernel(counted.device())(counted, reversals);
}

Tensor advance_schedule(const Tensor& factors, Tensor& position, const Tensor& gradient_norm) {
  Tensor result = Tensor::empty({}, factors.options());
  advance_schedule_kernel(factors.device())(factors, position, gradient_norm, result);
  return result;
}

void update_loss_scale(const ScalerRule& rule, const Tensor& gradient_norm, Tensor& scale, Tensor& counters) {
  update_loss_scale_kernel(scale.device())(rule, gradient_norm, scale, counters);
}

int64_t futile_skips_so_far(Device device) { return futile_skips_so_far_kernel(device)(); }

}  // namespace mantissa::ops
