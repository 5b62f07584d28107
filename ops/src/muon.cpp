#include "mantissa/ops/muon.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "mantissa/core/view.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/matmul.h"
#include "mantissa/ops/runtime.h"

// Made of other kernels, none of which asks the host, so that it serves every device and a graph can replay
// it.

namespace mantissa::ops {
namespace {

/// Brings the singular values of each matrix of a stack, which are at most 1, near 1.
Tensor orthogonalized(Tensor x, int64_t iterations) {
  const auto transposed = [](const Tensor& stack) { return view::transpose(stack, 1, 2); };
  const bool is_tall = x.size(1) > x.size(2);
  for (int64_t i = 0; i < iterations; ++i) {
    const Tensor gram = is_tall ? matmul(transposed(x), x, DType::f32) : matmul(x, transposed(x), DType::f32);
    const Tensor factor = matmul(gram, gram, DType::f32);
    map_into(Formula::newton_schulz_factor, factor, gram, factor);
    const Tensor product = is_tall ? matmul(x, factor, DType::f32) : matmul(factor, x, DType::f32);
    map_into(Formula::newton_schulz_step, product, x, product);
    x = product;
  }
  return x;
}

class MuonStep {
 public:
  MuonStep(const FusedRule& rule, const Orthogonalization& settings, const StepSignals& signals)
      : rule_(rule),
        settings_(settings),
        signals_(signals),
        one_(real_scalar(1, signals.loss_scale.device())) {}

  /// For weights whose matrices have one shape, so that their products are batched.
  void update(std::span<const UpdateTarget> targets) const {
    const int64_t rows = targets[0].weight.size(0), columns = targets[0].weight.numel() / rows;
    Tensor stack = zeros({std::ssize(targets), rows, columns}, one_.options());
    write_directions(targets, stack);
    stack = orthogonalized(stack, settings_.iterations);
    // A tall matrix's rows would otherwise each move less than a wide one's.
    if (rows > columns)
      map_into(Formula::mul, stack, stack,
               number(std::sqrt(static_cast<double>(rows) / static_cast<double>(columns))));

    std::vector<UpdateTarget> moves;
    for (const UpdateTarget& target : targets) {
      if (settings_.renormalizes) renormalize(target.weight);
      moves.push_back({.weight = target.weight,
                       .gradient = shaped_like(target.weight, stack, std::ssize(moves)),
                       .working_copy = target.working_copy});
    }
    StepSignals unscaled = signals_;
    unscaled.loss_scale = one_;
    unscaled.max_norm = math::infinity;
    update_parameters({.rate = rule_.rate, .weight_decay = rule_.weight_decay}, moves, unscaled);
  }

 private:
  /// One matrix of the stack. The order of its columns changes no singular value, so it is the weight's own.
  static Tensor shaped_like(const Tensor& weight, const Tensor& stack, int64_t index) {
    Axes order = weight.memory_order();
    order.erase(static_cast<int>(std::ranges::find(order, 0) - order.begin()));
    order.insert(0, 0);
    return stack.as_strided(weight.shape(), packed_strides(weight.shape(), order), index * weight.numel());
  }

  Tensor norm_of(const Tensor& x) const {
    const Tensor wide = cast(x, DType::f32);
    return gradient_norm({&wide, 1}, one_, {});
  }

  /// What SGD at a learning rate of -1 adds to zero, scaled to a norm of 1. The momentum advances with it if
  /// the step counts.
  void write_directions(std::span<const UpdateTarget> targets, const Tensor& stack) const {
    FusedRule ascent = rule_;
    ascent.rate = -1;
    ascent.weight_decay = 0;
    StepSignals signals = signals_;
    signals.rate_factor = one_;
    signals.rounds_stochastically = false;
    std::vector<UpdateTarget> directions;
    for (const UpdateTarget& target : targets) {
      Tensor direction = shaped_like(target.weight, stack, std::ssize(directions));
      // The kernel walks the momentum in the weight's layout.
      if (!direction.is_packed(target.weight.memory_order()))
        direction = zeros_like(Tensor::empty_like(target.weight, DType::f32));
      directions.push_back({direction, target.gradient, target.first_moment});
    }
    update_parameters(ascent, directions, signals);
    constexpr double least_norm = 1e-7;
    for (size_t i = 0; i < targets.size(); ++i) {
      const Tensor& direction = directions[i].weight;
      map_into(Formula::div_by_at_least, shaped_like(direction, stack, static_cast<int64_t>(i)), direction,
               norm_of(direction), number(least_norm));
    }
  }

  void renormalize(const Tensor& weight) const {
    const Tensor factor = map(Formula::rescaling, DType::f32, norm_of(weight),
                              number(std::sqrt(weight.size(0))), signals_.gradient_norm);
    map_into(Formula::mul, weight, weight, factor);
  }

  const FusedRule& rule_;
  const Orthogonalization& settings_;
  const StepSignals& signals_;
  Tensor one_;
};

}  // namespace

void update_orthogonally(const FusedRule& rule, const Orthogonalization& settings,
                         std::span<UpdateTarget> targets, const StepSignals& signals) {
  // It bounds the memory of the iterations, and larger stacks would be no faster.
  constexpr int64_t most_in_stack = 1 << 23;
  std::map<std::pair<int64_t, int64_t>, std::vector<UpdateTarget>> by_shape;
  for (const UpdateTarget& target : targets) {
    if (target.weight.numel() > 0) by_shape[{target.weight.size(0), target.weight.numel()}].push_back(target);
  }
  const Tf32Guard exact(false);
  const MuonStep step(rule, settings, signals);
  for (const auto& [shape, same_shape] : by_shape) {
    const auto at_once = static_cast<size_t>(std::max<int64_t>(1, most_in_stack / shape.second));
    for (size_t first = 0; first < same_shape.size(); first += at_once)
      step.update(std::span(same_shape).subspan(first, std::min(at_once, same_shape.size() - first)));
  }
}

}  // namespace mantissa::ops
