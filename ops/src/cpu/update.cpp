#include <atomic>
#include <numeric>
#include <optional>

#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/tiles.h"

#include "mantissa/ops/runtime.h"

namespace mantissa::ops::cpu {
namespace {

std::atomic<int64_t> futile_skips = 0;

bool step_counts(const Tensor& gradient_norm) { return math::is_finite(gradient_norm.item()); }

double sum_of_squares(const Tensor& gradient) {
  const TileReader reader(gradient, gradient.memory_order());
  const int workers = workers_for(gradient.numel(), 1);
  std::array<double, max_threads> totals;
  parallel_for(gradient.numel(), workers, [&](Share share) {
    alignas(64) std::array<float, tile_size> buffer;
    double total = 0;
    for_each_tile(share.begin, share.end, [&](int64_t start, int64_t count) {
      total += simd().sum_of_squares(reader.read(start, count, buffer.data()), count);
    });
    totals[share.worker] = total;
  });
  return std::accumulate(totals.begin(), totals.begin() + workers, 0.0);
}

void round_stochastically(const RandomSequence& dither, DType dtype, int64_t start, int64_t count,
                          float* weights) {
  static const std::vector<float> ones(tile_size, 1);
  simd().round({.sequence = dither, .grid = grid_of(dtype), .mode = Rounding::stochastic},
               {start, count, weights, ones.data(), ones.data(), weights});
}

/// Calls `update(weights, gradients, start, count)` on each tile, and stores the weights and their working
/// copy.
template <class Update>
void update_tiles(UpdateTarget& target, const RandomSequence* dither, Update update) {
  const Axes order = target.weight.memory_order();
  const TileReader weight_reader(target.weight, order);
  const TileReader gradient_reader(target.gradient, order);
  const TileWriter weight_writer(target.weight, order);
  std::optional<TileWriter> copy_writer;
  if (target.working_copy.defined()) copy_writer.emplace(target.working_copy, order);

  const int64_t count = target.weight.numel();
  const int64_t tiles = divide_up(count, tile_size);
  parallel_for(tiles, workers_for(tiles, tile_size), [&](Share share) {
    alignas(64) std::array<float, tile_size> weight_buffer;
    alignas(64) std::array<float, tile_size> gradient_buffer;
    for_each_tile(share.begin * tile_size, std::min(share.end * tile_size, count),
                  [&](int64_t start, int64_t size) {
                    float* weights = weight_writer.target(start, weight_buffer.data());
                    if (weights == weight_buffer.data()) weight_reader.copy(start, size, weights);
                    update(weights, gradient_reader.read(start, size, gradient_buffer.data()), start, size);
                    if (dither != nullptr)
                      round_stochastically(*dither, target.weight.dtype(), start, size, weights);
                    weight_writer.write(start, size, weights);
                    if (copy_writer) copy_writer->write(start, size, weights);
                  });
  });
}

void apply_sgd(const FusedRule& rule, float rate_factor, float factor, UpdateTarget& target,
               const RandomSequence* dither) {
  const SgdStep step = rule.sgd_step(rate_factor, factor);
  float* velocity = target.first_moment.defined() ? target.first_moment.mutable_data<float>() : nullptr;
  update_tiles(target, dither, [&](float* weights, const float* gradients, int64_t start, int64_t count) {
    simd().sgd(step, weights, gradients, velocity != nullptr ? velocity + start : nullptr, count);
  });
}

void apply_adamw(const FusedRule& rule, float rate_factor, float factor, UpdateTarget& target,
                 const RandomSequence* dither) {
  const AdamWStep step = rule.adamw_step(rate_factor, factor, ++*target.update_count.mutable_data<int64_t>());
  float* means = target.first_moment.mutable_data<float>();
  float* mean_squares = target.second_moment.mutable_data<float>();
  update_tiles(target, dither, [&](float* weights, const float* gradients, int64_t start, int64_t count) {
    simd().adamw(step, weights, gradients, means + start, mean_squares + start, count);
  });
}

}  // namespace

void gradient_norm(std::span<const Tensor> gradients, const Tensor& loss_scale, const Tensor& loss,
                   Tensor& result) {
  double total = 0;
  for (const Tensor& gradient : gradients) total += sum_of_squares(gradient);
  *result.mutable_data<float>() = true_norm(total, loss_scale.item(), loss.defined() ? loss.item() : 0);
}

void update_parameters(const FusedRule& rule, std::span<UpdateTarget> targets, const StepSignals& signals,
                       const RandomSequence* dither) {
  if (!step_counts(signals.gradient_norm)) return;
  const float factor =
      gradient_factor(signals.loss_scale.item(), signals.gradient_norm.item(), signals.max_norm);
  const float rate_factor = signals.rate_factor.item();
  RandomSequence bits = dither != nullptr ? *dither : RandomSequence();
  for (UpdateTarget& target : targets) {
    const bool dithers = dither != nullptr && is_16_bit(target.weight.dtype());
    (rule.kind == FusedRule::Kind::adamw ? apply_adamw : apply_sgd)(rule, rate_factor, factor, target,
                                                                    dithers ? &bits : nullptr);
    bits.start += divide_up(target.weight.numel(), roundings_per_block);
  }
}

void revert_unless(const Tensor& counted, std::span<Reversal> reversals) {
  if (counted.item<bool>()) return;
  for (const auto& [current, earlier] : reversals) copy(earlier, current);
}

void advance_schedule(const Tensor& factors, Tensor& position, const Tensor& gradient_norm, Tensor& result) {
  *result.mutable_data<float>() = next_rate_factor(
      factors.data<float>(), factors.numel(), *position.mutable_data<int64_t>(), step_counts(gradient_norm));
}

void update_loss_scale(const ScalerRule& rule, const Tensor& gradient_norm, Tensor& scale, Tensor& counters) {
  rule(step_counts(gradient_norm), *scale.mutable_data<float>(), counters.mutable_data<int64_t>());
  if (counters.data<int64_t>()[ScalerCounter::futile_streak] > 0) ++futile_skips;
}

int64_t futile_skips_so_far() { return futile_skips; }

}  // namespace mantissa::ops::cpu
