#include "cuda/kernels/update.h"

#include <optional>
#include <vector>

#include "cuda/views/choice.h"

namespace mantissa::ops::cuda {
namespace {

/// The gradient packed in `order`. A copy, if it takes one, stays in `copies` until its kernel is enqueued.
const float* packed_gradient(const Tensor& gradient, const Axes& order, std::vector<Tensor>& copies) {
  return data_of<float>(gradient.is_packed(order) ? gradient
                                                  : copies.emplace_back(packed(gradient, order, DType::f32)));
}

UpdateEntry entry_for(UpdateTarget& target, int64_t first_dither_block, std::vector<Tensor>& copies) {
  return {.weights = mutable_address_of(target.weight),
          .gradients = packed_gradient(target.gradient, target.weight.memory_order(), copies),
          .first_moments = mutable_data_of<float>(target.first_moment),
          .second_moments = mutable_data_of<float>(target.second_moment),
          .update_count = mutable_data_of<int64_t>(target.update_count),
          .working_copy = mutable_address_of(target.working_copy),
          .first_dither_block = first_dither_block,
          .weight_dtype = target.weight.dtype(),
          .copy_dtype = target.working_copy.defined() ? target.working_copy.dtype() : DType::f32};
}

void launch_update(const UpdateSettings& settings, UpdateWork work) {
  const std::lock_guard lock(gpu().mutex);
  std::optional<Allocation> steps;
  // The settings are staged, so that a rate set by hand before each step does not stop the replay.
  if (settings.rule.kind == FusedRule::Kind::adamw) {
    steps.emplace(work.targets.count * sizeof(AdamWStep), Device::cuda);
    work.adamw_steps = reinterpret_cast<AdamWStep*>(steps->data());
    work.settings = stage(settings);
    for_each_team(1, TeamSize::warp, PrepareAdamW{work});
  }
  work.settings = stage(settings);
  for_each_team(work.targets.chunks(), TeamSize::block, Update{work});
}

}  // namespace

void gradient_norm(std::span<const Tensor> gradients, const Tensor& loss_scale, const Tensor& loss,
                   Tensor& result) {
  using Table = decltype(SumSquares::gradients);
  int64_t chunks = 0;
  for (const Tensor& gradient : gradients) chunks += divide_up(gradient.numel(), Table::chunk);
  const Allocation memory(chunks * int64_t{sizeof(double)}, Device::cuda);
  auto* const totals = reinterpret_cast<double*>(memory.data());

  std::vector<Tensor> copies;
  SumSquares kernel{.totals = totals};
  for (const Tensor& gradient : gradients) {
    kernel.gradients.add(packed_gradient(gradient, gradient.memory_order(), copies), gradient.numel());
    if (!kernel.gradients.is_full() && &gradient != &gradients.back()) continue;
    for_each_team(kernel.gradients.chunks(), TeamSize::block, kernel);
    kernel = {.totals = kernel.totals + kernel.gradients.chunks()};
  }
  for_each_team(1, team_for(chunks),
                FinishNorm{totals, chunks, data_of<float>(loss_scale), reader(loss, {}),
                           mutable_data_of<float>(result)});
}

void update_parameters(const FusedRule& rule, std::span<UpdateTarget> targets, const StepSignals& signals,
                       const RandomSequence* dither) {
  const UpdateSettings settings{rule, dither != nullptr ? *dither : RandomSequence(), grid_of(DType::f16),
                                grid_of(DType::bf16)};
  int64_t dither_blocks = 0;
  std::vector<Tensor> copies;
  UpdateWork work{.dithers = dither != nullptr,
                  .gradient_norm = data_of<float>(signals.gradient_norm),
                  .loss_scale = data_of<float>(signals.loss_scale),
                  .rate_factor = data_of<float>(signals.rate_factor),
                  .max_norm = signals.max_norm};
  for (UpdateTarget& target : targets) {
    work.targets.add(entry_for(target, dither_blocks, copies), target.weight.numel());
    dither_blocks += divide_up(target.weight.numel(), roundings_per_block);
    if (!work.targets.is_full() && &target != &targets.back()) continue;
    launch_update(settings, work);
    work.targets = {};
  }
}

void revert_unless(const Tensor& counted, std::span<Reversal> reversals) {
  RevertUnless kernel{.counted = data_of<bool>(counted)};
  for (Reversal& reversal : reversals) {
    auto& [current, earlier] = reversal;
    kernel.reversals.add({static_cast<uint8_t*>(mutable_address_of(current)),
                          static_cast<const uint8_t*>(address_of(earlier))},
                         current.numel() * size_of(current.dtype()));
    if (!kernel.reversals.is_full() && &reversal != &reversals.back()) continue;
    for_each_team(kernel.reversals.chunks(), TeamSize::block, kernel);
    kernel.reversals = {};
  }
}

void advance_schedule(const Tensor& factors, Tensor& position, const Tensor& gradient_norm, Tensor& result) {
  for_each(1, AdvanceSchedule{data_of<float>(factors), factors.numel(), mutable_data_of<int64_t>(position),
                              data_of<float>(gradient_norm), mutable_data_of<float>(result)});
}

void update_loss_scale(const ScalerRule& rule, const Tensor& gradient_norm, Tensor& scale, Tensor& counters) {
  const std::lock_guard lock(gpu().mutex);
  for_each(1, UpdateLossScale{stage(rule), data_of<float>(gradient_norm), mutable_data_of<float>(scale),
                              mutable_data_of<int64_t>(counters),
                              &gpu().properties().signals_on_device->futile_skips});
}

int64_t futile_skips_so_far() {
  gpu().keep_pace();
  const volatile int64_t& count = gpu().properties().signals_on_host->futile_skips;
  return count;
}

}  // namespace mantissa::ops::cuda
