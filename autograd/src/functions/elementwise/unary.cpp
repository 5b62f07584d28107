#include "mantissa/autograd/functions/unary.h"

#include <algorithm>
#include <numbers>
#include <optional>

#include "functions/families.h"

#include "mantissa/ops/elementwise.h"

namespace mantissa {
namespace {

using detail::elementwise_def;
using ops::Formula;
using enum Integers;
using enum PrecisionClass;

/// What the gradient's formula takes after the output's gradient.
enum class Reads : uint8_t { nothing, input, output };

struct UnaryRule {
  OpDef def;
  Formula forward;
  Reads reads;
  /// The gradient in differentiable functions, and perhaps the same fused into one formula.
  Tensor (*gradient)(const Tensor& g, const Tensor& read);
  std::optional<Formula> fused_gradient = {};
};

Tensor sigmoid_slope(const Tensor& x) { return sigmoid(x) * sigmoid(-x); }

/// Zeros, even for an infinite `g`, through which a second derivative can still reach it.
Tensor no_slope(const Tensor& g, const Tensor& /*read*/) {
  return where(zeros({}, {DType::boolean, g.device()}), g, 0);
}

Tensor gelu_slope(const Tensor& x) {
  constexpr double inverse_sqrt2 = std::numbers::sqrt2 / 2;
  return 0.5 * (1 + erf(x * inverse_sqrt2)) +
         x * exp(-0.5 * x * x) * (std::numbers::inv_sqrtpi * inverse_sqrt2);
}

// clang-format off
constexpr std::array unary_rules{
    UnaryRule{elementwise_def("neg", "Neg", as_is, keep), Formula::neg, Reads::nothing,
              [](const Tensor& g, const Tensor&) { return -g; }, Formula::neg},
    UnaryRule{elementwise_def("abs", "Abs", as_is, keep), Formula::abs, Reads::input,
              [](const Tensor& g, const Tensor& x) { return where(x == 0, 0, where(x < 0, -g, g)); },
              Formula::abs_grad},
    UnaryRule{elementwise_def("relu", "Relu", as_is, keep), Formula::relu, Reads::output,
              [](const Tensor& g, const Tensor& y) { return where(y <= 0, 0, g); }, Formula::relu_grad},
    UnaryRule{elementwise_def("exp", "Exp", fp32, to_float), Formula::exp, Reads::output,
              [](const Tensor& g, const Tensor& y) { return g * y; }, Formula::mul},
    UnaryRule{elementwise_def("log", "Log", fp32, to_float), Formula::log, Reads::input,
              [](const Tensor& g, const Tensor& x) { return g / x; }, Formula::div},
    UnaryRule{elementwise_def("sqrt", "Sqrt", as_is, to_float), Formula::sqrt, Reads::output,
              [](const Tensor& g, const Tensor& y) { return g / (2 * y); }, Formula::sqrt_grad},
    UnaryRule{elementwise_def("tanh", "Tanh", as_is, to_float), Formula::tanh, Reads::input,
              [](const Tensor& g, const Tensor& x) { return g * (4 * sigmoid_slope(2 * x)); }, Formula::tanh_grad},
    UnaryRule{elementwise_def("sigmoid", "Sigmoid", fp32, to_float), Formula::sigmoid, Reads::input,
              [](const Tensor& g, const Tensor& x) { return g * sigmoid_slope(x); }, Formula::sigmoid_grad},
    UnaryRule{elementwise_def("gelu", "", as_is, to_float), Formula::gelu, Reads::input,
              [](const Tensor& g, const Tensor& x) { return g * gelu_slope(x); }, Formula::gelu_grad},
    UnaryRule{elementwise_def("erf", "Erf", as_is, to_float), Formula::erf, Reads::input,
              [](const Tensor& g, const Tensor& x) { return g * exp(-x * x) * (2 * std::numbers::inv_sqrtpi); },
              Formula::erf_grad},
    UnaryRule{elementwise_def("expm1", "", fp32, to_float), Formula::expm1, Reads::input,
              [](const Tensor& g, const Tensor& x) { return g * exp(x); }},
    UnaryRule{elementwise_def("log1p", "", fp32, to_float), Formula::log1p, Reads::input,
              [](const Tensor& g, const Tensor& x) { return g / (1 + x); }},
    UnaryRule{elementwise_def("rsqrt", "", fp32, to_float), Formula::rsqrt, Reads::input,
              [](const Tensor& g, const Tensor& x) { return -0.5 * g * rsqrt(x) / x; }},
    UnaryRule{elementwise_def("sin", "Sin", as_is, to_float), Formula::sin, Reads::input,
              [](const Tensor& g, const Tensor& x) { return g * cos(x); }},
    UnaryRule{elementwise_def("cos", "Cos", as_is, to_float), Formula::cos, Reads::input,
              [](const Tensor& g, const Tensor& x) { return -g * sin(x); }},
    UnaryRule{elementwise_def("sign", "Sign", as_is, keep), Formula::sign, Reads::nothing, no_slope},
    UnaryRule{elementwise_def("floor", "", as_is, keep), Formula::floor, Reads::nothing, no_slope},
    UnaryRule{elementwise_def("ceil", "", as_is, keep), Formula::ceil, Reads::nothing, no_slope},
    UnaryRule{elementwise_def("round", "", as_is, keep), Formula::round, Reads::nothing, no_slope},
};
// clang-format on

class Unary final : public Primitive {
 public:
  explicit Unary(const UnaryRule& rule) : Primitive(rule.def), rule_(rule) {}

  Tensor forward(Forward& call) override {
    Tensor output = ops::map(rule_.forward, call.dtype(), call.input(0));
    call.save({rule_.reads == Reads::output ? output
                                            : detail::only_if(rule_.reads == Reads::input, call.input(0))});
    return output;
  }

  void backward(Backward& call) override {
    const Tensor& read = call.saved(0);
    if (call.is_recorded()) return call.set_grad(0, rule_.gradient(call.grad(), read));
    if (rule_.fused_gradient)
      return call.set_grad(0, ops::map(*rule_.fused_gradient, call.grad_dtype(0), call.grad(), read));
    call.set_grad(0, rule_.gradient(ops::cast(call.grad(), DType::f32),
                                    read.defined() ? ops::cast(read, DType::f32) : read));
  }

 private:
  const UnaryRule& rule_;
};

Tensor unary(Formula formula, const Tensor& x) {
  return dispatch(std::make_unique<Unary>(*std::ranges::find(unary_rules, formula, &UnaryRule::forward)),
                  {x});
}

}  // namespace

detail::OpList detail::unary_ops() {
  OpList all;
  for (const UnaryRule& rule : unary_rules) all.push_back(&rule.def);
  return all;
}

Tensor neg(const Tensor& x) {
  if (x.dtype() == DType::boolean)
    throw Error("neg: bool has no negative values; cast() it to a number, or use logical_not()");
  return unary(Formula::neg, x);
}

Tensor abs(const Tensor& x) { return unary(Formula::abs, x); }
Tensor relu(const Tensor& x) { return unary(Formula::relu, x); }
Tensor exp(const Tensor& x) { return unary(Formula::exp, x); }
Tensor log(const Tensor& x) { return unary(Formula::log, x); }
Tensor sqrt(const Tensor& x) { return unary(Formula::sqrt, x); }
Tensor tanh(const Tensor& x) { return unary(Formula::tanh, x); }
Tensor sigmoid(const Tensor& x) { return unary(Formula::sigmoid, x); }
Tensor erf(const Tensor& x) { return unary(Formula::erf, x); }
Tensor expm1(const Tensor& x) { return unary(Formula::expm1, x); }
Tensor log1p(const Tensor& x) { return unary(Formula::log1p, x); }
Tensor rsqrt(const Tensor& x) { return unary(Formula::rsqrt, x); }
Tensor sin(const Tensor& x) { return unary(Formula::sin, x); }
Tensor cos(const Tensor& x) { return unary(Formula::cos, x); }
Tensor sign(const Tensor& x) { return unary(Formula::sign, x); }
Tensor floor(const Tensor& x) { return unary(Formula::floor, x); }
Tensor ceil(const Tensor& x) { return unary(Formula::ceil, x); }
Tensor round(const Tensor& x) { return unary(Formula::round, x); }
Tensor gelu(const Tensor& x) { return unary(Formula::gelu, x); }

}  // namespace mantissa
