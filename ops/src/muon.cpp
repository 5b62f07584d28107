#include "mantissa/ops/muon.h"

#include <algorithm>
#include <cmath>

#include "mantissa/core/view.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/matmul.h"
#include "mantissa/ops/runtime.h"

// Made of other kernels, none of which asks the host, so that it serves every device and a graph can replay
// it.

namespace mantissa::ops {
namespace {

Tensor times(const Tensor& x, double factor) {
  return map(Formula::mul, DType::f32, x, real_scalar(factor, x.device()));
}

Tensor frobenius_norm(const Tensor& x) {
  const Tensor wide = cast(x, DType::f32);
  return gradient_norm({&wide, 1}, real_scalar(1, x.device()), {});
}

/// What SGD at a rate of -1 adds to zero. The momentum advances with it if the step counts.
Tensor sgd_direction(FusedRule rule, const UpdateTarget& target, StepSignals signals) {
  rule.rate = -1;
  rule.weight_decay = 0;
  signals.rate_factor = real_scalar(1, target.weight.device());
  signals.rounds_stochastically = false;
  UpdateTarget direction{zeros_like(Tensor::empty_like(target.weight, DType::f32)), target.gradient,
                         target.first_moment};
  update_parameters(rule, {&direction, 1}, signals);
  return direction.weight;
}

void renormalize(const Tensor& weight, const Tensor& step_norm) {
  const Tensor one = real_scalar(1, weight.device());
  const Tensor factor =
      map(Formula::div, DType::f32, times(one, std::sqrt(weight.size(0))), frobenius_norm(weight));
  // A weight of zeros has no direction to keep.
  map_into(Formula::positive_or, factor, factor, one);
  map_into(Formula::where, factor, map(Formula::isfinite, DType::boolean, step_norm), factor, one);
  map_into(Formula::mul, weight, weight, factor);
}

}  // namespace

Tensor orthogonalized(const Tensor& matrix, int64_t iterations) {
  if (matrix.size(0) > matrix.size(1))
    return view::transpose(orthogonalized(view::transpose(matrix, 0, 1), iterations), 0, 1);
  // Keller Jordan's quintic, which trades convergence for a steep slope at zero.
  constexpr double linear = 3.4445, cubic = -4.7750, quintic = 2.0315, least_norm = 1e-7;
  const auto product = [](const Tensor& a, const Tensor& b) { return matmul(a, b, DType::f32); };
  const auto plus = [](const Tensor& a, const Tensor& b) { return map(Formula::add, DType::f32, a, b); };
  Tensor x = map(
      Formula::div, DType::f32, matrix,
      map(Formula::maximum, DType::f32, frobenius_norm(matrix), real_scalar(least_norm, matrix.device())));
  for (int64_t i = 0; i < iterations; ++i) {
    const Tensor gram = product(x, view::transpose(x, 0, 1));
    x = plus(product(plus(times(gram, cubic), times(product(gram, gram), quintic)), x), times(x, linear));
  }
  return x;
}

void update_orthogonally(const FusedRule& rule, const Orthogonalization& settings,
                         std::span<UpdateTarget> targets, const StepSignals& signals) {
  const Tf32Guard exact(false);
  StepSignals unscaled = signals;
  unscaled.loss_scale = real_scalar(1, signals.loss_scale.device());
  unscaled.max_norm = math::infinity;
  for (const UpdateTarget& target : targets) {
    const Tensor& weight = target.weight;
    if (weight.numel() == 0) continue;
    const int64_t rows = weight.size(0), columns = weight.numel() / rows;
    const Tensor direction =
        orthogonalized(reshape(sgd_direction(rule, target, signals), {rows, columns}), settings.iterations);
    // A tall matrix's rows would otherwise each move less than a wide one's.
    const double stretch = std::sqrt(std::max(1.0, static_cast<double>(rows) / static_cast<double>(columns)));
    UpdateTarget move{.weight = weight,
                      .gradient = Tensor::empty_like(weight, DType::f32),
                      .working_copy = target.working_copy};
    copy(reshape(times(direction, stretch), weight.shape()), move.gradient);
    if (settings.renormalizes) renormalize(weight, signals.gradient_norm);
    update_parameters({.rate = rule.rate, .weight_decay = rule.weight_decay}, {&move, 1}, unscaled);
  }
}

}  // namespace mantissa::ops
