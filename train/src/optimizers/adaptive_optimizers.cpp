#include "mantissa/train/adaptive_optimizers.h"

#include <algorithm>
#include <cmath>

#include "optimizers/setting_checks.h"
#include "optimizers/updater.h"

#include "mantissa/autograd/functions.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::train {
namespace {

/// (1 - share) old + share next, in one pass.
Tensor blended(const Tensor& old, const Tensor& next, const Tensor& share) {
  return ops::map(ops::Formula::blend_if_finite, DType::f32, old, next, share);
}

Tensor decayed_towards(const Tensor& old, const Tensor& next, double beta) {
  return blended(old, next, ops::number(1 - beta));
}

Tensor with_l2_decay(const Tensor& gradient, const Tensor& weight, const UpdateSettings& settings) {
  return settings.weight_decay != 0 ? gradient + settings.weight_decay * weight : gradient;
}

Tensor with_decoupled_decay(const Tensor& update, const Tensor& weight, const UpdateSettings& settings) {
  return settings.weight_decay != 0 ? update + settings.lr * settings.weight_decay * weight : update;
}

/// Adds this update to the parameter's count, and gives that in f32.
Tensor count_update(TensorMap& state) { return cast(state["step"] = state["step"] + 1, DType::f32); }

/// 1 - beta^step. Written so, it would cancel in fp32 for a beta near 1.
Tensor bias_correction(double beta, const Tensor& step) {
  const Tensor half = tanh(step * std::min(-std::log(beta) / 2, 20.0));
  return 2 * half / (1 + half);
}

Tensor root_mean_square(const Tensor& x) { return sqrt(mean(x * x)); }

/// Adam as Reddi, Kale and Kumar (2018) changed it. The plain one has a fused kernel.
struct AmsGradRule final : UpdateRule {
  explicit AmsGradRule(const AdamOptions& options) : beta2(options.beta2), eps(options.eps) {}

  std::string describe() const override { return concat("amsgrad (beta2 ", beta2, ", eps ", eps, ")"); }

  TensorMap initial_state(const Tensor& weight) const override {
    const Tensor zero = zeros_like(weight);
    return {
        {"exp_avg", zero}, {"exp_avg_sq", zero}, {"max_exp_avg_sq", zero}, {"step", zeros({}, {DType::i64})}};
  }

  Tensor update(const Tensor& weight, const Tensor& true_gradient, TensorMap& state,
                const UpdateSettings& settings) const override {
    const Tensor gradient = with_l2_decay(true_gradient, weight, settings), step = count_update(state);
    Tensor &average = state["exp_avg"], &squares = state["exp_avg_sq"], &largest = state["max_exp_avg_sq"];
    average = decayed_towards(average, gradient, settings.momentum);
    squares = decayed_towards(squares, gradient * gradient, beta2);
    largest = maximum(largest, squares);
    const Tensor step_size = settings.lr / bias_correction(settings.momentum, step);
    return step_size * average / (sqrt(largest) / sqrt(bias_correction(beta2, step)) + eps);
  }

  double beta2, eps;
};

struct RmsPropRule final : UpdateRule {
  RmsPropRule(const RmsPropOptions& options, bool some_group_has_momentum)
      : alpha(options.alpha),
        eps(options.eps),
        is_centered(options.centered),
        has_buffer(some_group_has_momentum) {
    check_below_one("alpha", alpha);
    check_epsilon("RMSprop's eps", eps);
  }

  std::string describe() const override {
    return concat("rmsprop (alpha ", alpha, ", eps ", eps, is_centered ? ", centered)" : ")");
  }

  TensorMap initial_state(const Tensor& weight) const override {
    const Tensor zero = zeros_like(weight);
    TensorMap state{{"square_avg", zero}};
    if (is_centered) state["grad_avg"] = zero;
    if (has_buffer) state["momentum_buffer"] = zero;
    return state;
  }

  Tensor update(const Tensor& weight, const Tensor& true_gradient, TensorMap& state,
                const UpdateSettings& settings) const override {
    const Tensor gradient = with_l2_decay(true_gradient, weight, settings);
    Tensor variance = state["square_avg"] = decayed_towards(state["square_avg"], gradient * gradient, alpha);
    if (is_centered) {
      const Tensor average = state["grad_avg"] = decayed_towards(state["grad_avg"], gradient, alpha);
      // Rounding can take the variance of a steady gradient below zero.
      variance = relu(variance - average * average);
    }
    Tensor direction = gradient / (sqrt(variance) + eps);
    if (settings.momentum != 0)
      direction = state["momentum_buffer"] = settings.momentum * state["momentum_buffer"] + direction;
    return settings.lr * direction;
  }

  double alpha, eps;
  bool is_centered, has_buffer;
};

struct LionRule final : UpdateRule {
  explicit LionRule(const LionOptions& options) : beta2(options.beta2) {
    check_below_one("beta1", options.beta1);
    check_below_one("beta2", beta2);
  }

  std::string describe() const override { return concat("lion (beta2 ", beta2, ")"); }

  TensorMap initial_state(const Tensor& weight) const override { return {{"exp_avg", zeros_like(weight)}}; }

  Tensor update(const Tensor& weight, const Tensor& gradient, TensorMap& state,
                const UpdateSettings& settings) const override {
    Tensor& average = state["exp_avg"];
    const Tensor direction = decayed_towards(average, gradient, settings.momentum);
    average = decayed_towards(average, gradient, beta2);
    // The slope of |x| is the sign of x.
    const Tensor signed_rate = ops::map(ops::Formula::abs_grad, DType::f32, settings.lr, direction);
    return with_decoupled_decay(signed_rate, weight, settings);
  }

  double beta2;
};

struct AdafactorRule final : UpdateRule {
  explicit AdafactorRule(const AdafactorOptions& options)
      : beta2_decay(options.beta2_decay), eps1(options.eps1), eps2(options.eps2), d(options.d) {
    if (!(beta2_decay <= 0)) throw InputError("beta2_decay must be at most 0, but is ", beta2_decay);
    check_epsilon("Adafactor's eps1", eps1);
    check_not_negative("eps2 of Adafactor", eps2);
    if (!(d >= 1)) throw InputError("Adafactor's d must be at least 1, but is ", d);
  }

  std::string describe() const override {
    return concat("adafactor (beta2_decay ", beta2_decay, ", eps ", eps1, " and ", eps2, ", d ", d, ")");
  }

  TensorMap initial_state(const Tensor& weight) const override {
    const Tensor step = zeros({}, {DType::i64});
    if (weight.rank() < 2) return {{"variance", zeros_like(weight)}, {"step", step}};
    Shape rows = weight.shape(), columns = weight.shape();
    rows[weight.rank() - 1] = columns[weight.rank() - 2] = 1;
    return {{"row_var", zeros(rows)}, {"col_var", zeros(columns)}, {"step", step}};
  }

  Tensor update(const Tensor& weight, const Tensor& gradient, TensorMap& state,
                const UpdateSettings& settings) const override {
    const Tensor step = count_update(state);
    const Tensor variance = next_variance(gradient * gradient, pow(step, beta2_decay), state);
    const Tensor direction = gradient / maximum(sqrt(variance), eps1);
    const Tensor step_size = maximum(root_mean_square(weight), eps2) * minimum(settings.lr, 1 / sqrt(step));
    const Tensor excess = maximum(root_mean_square(direction) / d, 1);
    return with_decoupled_decay(step_size / excess * direction, weight, settings);
  }

  Tensor next_variance(const Tensor& squares, const Tensor& share, TensorMap& state) const {
    if (squares.rank() < 2) return state["variance"] = blended(state["variance"], squares, share);
    Tensor &rows = state["row_var"], &columns = state["col_var"];
    rows = blended(rows, mean(squares, -1, /*keepdim=*/true), share);
    columns = blended(columns, mean(squares, -2, /*keepdim=*/true), share);
    // Dividing first keeps the product of two large squares from overflowing.
    return rows / maximum(mean(rows, -2, /*keepdim=*/true), eps1) * columns;
  }

  double beta2_decay, eps1, eps2, d;
};

std::shared_ptr<const Updater> adam_updater(const AdamOptions& options) {
  check_below_one("beta1", options.beta1);
  check_below_one("beta2", options.beta2);
  check_epsilon("Adam's eps", options.eps);
  if (options.amsgrad) return updater_for(std::make_shared<AmsGradRule>(options));
  return fused_adam_updater(options.beta2, options.eps);
}

bool has_momentum(const std::vector<ParameterGroup>& groups, double by_default) {
  return std::ranges::any_of(
      groups, [&](const ParameterGroup& group) { return group.momentum.value_or(by_default) != 0; });
}

}  // namespace

Adam::Adam(const std::vector<ParameterGroup>& groups, const AdamOptions& options)
    : Optimizer(groups, adam_updater(options),
                {options.lr, options.beta1, options.weight_decay, options.schedule}) {}

RmsProp::RmsProp(const std::vector<ParameterGroup>& groups, const RmsPropOptions& options)
    : Optimizer(groups,
                updater_for(std::make_shared<RmsPropRule>(options, has_momentum(groups, options.momentum))),
                {options.lr, options.momentum, options.weight_decay, options.schedule}) {}

Lion::Lion(const std::vector<ParameterGroup>& groups, const LionOptions& options)
    : Optimizer(groups, updater_for(std::make_shared<LionRule>(options)),
                {options.lr, options.beta1, options.weight_decay, options.schedule}) {}

Adafactor::Adafactor(const std::vector<ParameterGroup>& groups, const AdafactorOptions& options)
    : Optimizer(groups, updater_for(std::make_shared<AdafactorRule>(options)),
                {options.lr, 0, options.weight_decay, options.schedule}) {
  if (has_momentum(groups, 0)) throw InputError("Adafactor has no momentum, so that must be 0");
}

}  // namespace mantissa::train
