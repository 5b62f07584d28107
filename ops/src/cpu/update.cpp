#include <cmath>
#include <numeric>
#include <optional>

#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/tiles.h"

#include "mantissa/ops/runtime.h"

namespace mantissa::ops::cpu {
namespace {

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

/// Calls `update(weights, gradients, start, count)` on each tile, and stores the weights and their working
/// copy.
template <class Update>
void update_tiles(UpdateTarget& target, Update update) {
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
                    weight_writer.write(start, size, weights);
                    if (copy_writer) copy_writer->write(start, size, weights);
                  });
  });
}

void apply_sgd(const UpdateRule& rule, double rate, float factor, UpdateTarget& target) {
  const SgdStep step{factor, static_cast<float>(rate), static_cast<float>(rule.momentum),
                     static_cast<float>(rule.weight_decay), rule.nesterov};
  float* velocity = target.first_moment.defined() ? target.first_moment.mutable_data<float>() : nullptr;
  update_tiles(target, [&](float* weights, const float* gradients, int64_t start, int64_t count) {
    simd().sgd(step, weights, gradients, velocity != nullptr ? velocity + start : nullptr, count);
  });
}

void apply_adamw(const UpdateRule& rule, double rate, float factor, UpdateTarget& target) {
  const auto t = static_cast<double>(++*target.update_count.mutable_data<int64_t>());
  const AdamWStep step{.gradient_factor = factor,
                       .decay_factor = static_cast<float>(1 - rate * rule.weight_decay),
                       .mean_gain = static_cast<float>(1 - rule.momentum),
                       .square_gain = static_cast<float>(1 - rule.beta2),
                       .step_size = static_cast<float>(rate / (1 - std::pow(rule.momentum, t))),
                       .root_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(rule.beta2, t))),
                       .epsilon = static_cast<float>(rule.epsilon)};
  float* means = target.first_moment.mutable_data<float>();
  float* mean_squares = target.second_moment.mutable_data<float>();
  update_tiles(target, [&](float* weights, const float* gradients, int64_t start, int64_t count) {
    simd().adamw(step, weights, gradients, means + start, mean_squares + start, count);
  });
}

}  // namespace

void gradient_norm(std::span<const Tensor> gradients, const Tensor& loss_scale, const Tensor& loss,
                   Tensor& result) {
  double total = loss.defined() && !math::is_finite(loss.item()) ? math::not_a_number : 0;
  for (const Tensor& gradient : gradients) total += sum_of_squares(gradient);
  const double norm = std::sqrt(total) / loss_scale.item();
  *result.mutable_data<float>() =
      static_cast<float>(std::isfinite(norm) ? std::min<double>(norm, math::largest_finite) : norm);
}

void update_parameters(const UpdateRule& rule, std::span<UpdateTarget> targets, const StepSignals& signals) {
  if (!step_counts(signals.gradient_norm)) return;
  const float factor =
      gradient_factor(signals.loss_scale.item(), signals.gradient_norm.item(), signals.max_norm);
  const double rate = rule.rate * signals.rate_factor.item();
  for (UpdateTarget& target : targets) {
    (rule.kind == UpdateRule::Kind::sgd ? apply_sgd : apply_adamw)(rule, rate, factor, target);
  }
}

void advance_schedule(const Tensor& factors, Tensor& position, const Tensor& gradient_norm, Tensor& result) {
  int64_t& updates = *position.mutable_data<int64_t>();
  *result.mutable_data<float>() = factors.data<float>()[std::clamp<int64_t>(updates, 0, factors.numel() - 1)];
  if (step_counts(gradient_norm)) ++updates;
}

void update_loss_scale(const ScalerRule& rule, const Tensor& gradient_norm, Tensor& scale, Tensor& counters) {
  rule(step_counts(gradient_norm), *scale.mutable_data<float>(), counters.mutable_data<int64_t>());
}

}  // namespace mantissa::ops::cpu
