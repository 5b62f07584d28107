#include "mantissa/autograd/functions/unary.h"

#include "families.h"

#include "mantissa/ops/elementwise.h"

namespace mantissa {
namespace {

using detail::floats_integers;
using detail::keeps_integers;
using ops::Formula;
using enum PrecisionClass;
using enum Role;

/// What the gradient's formula takes after the output's gradient.
enum class Reads : uint8_t { nothing, input, output };

struct UnaryRule {
  OpDef def;
  Formula forward;
  Formula gradient;
  Reads reads;
};

constexpr UnaryRule neg_rule{
    {"neg", as_is, {activation}, keeps_integers}, Formula::neg, Formula::neg, Reads::nothing};
constexpr UnaryRule abs_rule{
    {"abs", as_is, {activation}, keeps_integers}, Formula::abs, Formula::abs_grad, Reads::input};
constexpr UnaryRule relu_rule{
    {"relu", as_is, {activation}, keeps_integers}, Formula::relu, Formula::relu_grad, Reads::output};
constexpr UnaryRule exp_rule{
    {"exp", fp32, {activation}, floats_integers}, Formula::exp, Formula::mul, Reads::output};
constexpr UnaryRule log_rule{
    {"log", fp32, {activation}, floats_integers}, Formula::log, Formula::div, Reads::input};
constexpr UnaryRule sqrt_rule{
    {"sqrt", as_is, {activation}, floats_integers}, Formula::sqrt, Formula::sqrt_grad, Reads::output};
constexpr UnaryRule tanh_rule{
    {"tanh", as_is, {activation}, floats_integers}, Formula::tanh, Formula::tanh_grad, Reads::input};
constexpr UnaryRule sigmoid_rule{
    {"sigmoid", fp32, {activation}, floats_integers}, Formula::sigmoid, Formula::sigmoid_grad, Reads::input};
constexpr UnaryRule gelu_rule{
    {"gelu", as_is, {activation}, floats_integers}, Formula::gelu, Formula::gelu_grad, Reads::input};

class Unary final : public Op {
 public:
  explicit Unary(const UnaryRule& rule) : Op(rule.def), rule_(rule) {}

  Tensor forward(Forward& call) override {
    Tensor output = ops::map(rule_.forward, call.dtype(), call.input(0));
    call.save({rule_.reads == Reads::output ? output
                                            : detail::only_if(rule_.reads == Reads::input, call.input(0))});
    return output;
  }

  void backward(Backward& call) override {
    call.set_grad(0, ops::map(rule_.gradient, call.grad_dtype(0), call.grad(), call.saved(0)));
  }

 private:
  const UnaryRule& rule_;
};

Tensor unary(const UnaryRule& rule, const Tensor& x) { return dispatch(std::make_unique<Unary>(rule), {x}); }

}  // namespace

detail::OpList detail::unary_ops() {
  return {&neg_rule.def,  &abs_rule.def,  &relu_rule.def,    &exp_rule.def, &log_rule.def,
          &sqrt_rule.def, &tanh_rule.def, &sigmoid_rule.def, &gelu_rule.def};
}

Tensor neg(const Tensor& x) {
  if (x.dtype() == DType::boolean)
    throw Error("neg: bool has no negative values; cast() it to a number, or use logical_not()");
  return unary(neg_rule, x);
}

Tensor abs(const Tensor& x) { return unary(abs_rule, x); }
Tensor relu(const Tensor& x) { return unary(relu_rule, x); }
Tensor exp(const Tensor& x) { return unary(exp_rule, x); }
Tensor log(const Tensor& x) { return unary(log_rule, x); }
Tensor sqrt(const Tensor& x) { return unary(sqrt_rule, x); }
Tensor tanh(const Tensor& x) { return unary(tanh_rule, x); }
Tensor sigmoid(const Tensor& x) { return unary(sigmoid_rule, x); }
Tensor gelu(const Tensor& x) { return unary(gelu_rule, x); }

}  // namespace mantissa
