#include "mantissa/autograd/functions/arithmetic.h"

#include "families.h"

#include "mantissa/autograd/functions/comparison.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"

namespace mantissa {
namespace {

using detail::floats_integers;
using detail::keeps_integers;
using detail::only_if;
using ops::Formula;
using enum PrecisionClass;
using enum Role;

/// One input's gradient: a formula of the output's gradient and the inputs that it `reads`, in that order.
struct Partial {
  Formula formula;
  std::string_view reads;
};

struct BinaryRule {
  OpDef def;
  Formula forward;
  std::array<Partial, 2> partials;
};

// clang-format off
constexpr BinaryRule add_rule{{"add", widest, {activation}, keeps_integers}, Formula::add,
                              {{{Formula::identity, ""}, {Formula::identity, ""}}}};
constexpr BinaryRule sub_rule{{"sub", widest, {activation}, keeps_integers}, Formula::sub,
                              {{{Formula::identity, ""}, {Formula::neg, ""}}}};
constexpr BinaryRule mul_rule{{"mul", widest, {activation}, keeps_integers}, Formula::mul,
                              {{{Formula::mul, "b"}, {Formula::mul, "a"}}}};
constexpr BinaryRule div_rule{{"div", widest, {activation}, floats_integers}, Formula::div,
                              {{{Formula::div, "b"}, {Formula::divisor_grad, "ab"}}}};
constexpr BinaryRule pow_rule{{"pow", fp32, {activation}, floats_integers}, Formula::pow,
                              {{{Formula::base_grad, "ab"}, {Formula::exponent_grad, "ab"}}}};
constexpr BinaryRule maximum_rule{{"maximum", widest, {activation}, keeps_integers}, Formula::maximum,
                                  {{{Formula::larger_grad, "ab"}, {Formula::larger_grad, "ba"}}}};
constexpr BinaryRule minimum_rule{{"minimum", widest, {activation}, keeps_integers}, Formula::minimum,
                                  {{{Formula::smaller_grad, "ab"}, {Formula::smaller_grad, "ba"}}}};
// clang-format on
constexpr OpDef where_def{"where", widest, {Role::index, activation}, keeps_integers};

/// Gives an input that may have been broadcast its gradient, `formula` of the rest, rounded once.
void set_broadcast_grad(Backward& call, size_t input, Formula formula, const Tensor& a, const Tensor& b,
                        const Tensor& c) {
  const Shape& shape = call.input_shape(input);
  const DType dtype = call.grad_dtype(input);
  const DType term_dtype = shape == call.grad().shape() ? dtype : DType::f32;
  const Tensor terms = formula == Formula::identity ? a : ops::map(formula, term_dtype, a, b, c);
  call.set_grad(input, ops::sum_to(terms, shape, dtype));
}

class Binary final : public Op {
 public:
  explicit Binary(const BinaryRule& rule) : Op(rule.def), rule_(rule) {}

  void validate(Inputs inputs) override {
    detail::broadcast_shape(name(), inputs);
    if (&rule_ == &sub_rule && promote(inputs[0].dtype(), inputs[1].dtype()) == DType::boolean)
      throw Error(
          "sub: the difference of two bools may be negative, which bool cannot hold; cast() one to a number");
  }

  Tensor forward(Forward& call) override {
    const auto is_read = [&](char input) {
      return (call.needs_grad(0) && rule_.partials[0].reads.find(input) != std::string_view::npos) ||
             (call.needs_grad(1) && rule_.partials[1].reads.find(input) != std::string_view::npos);
    };
    call.save({only_if(is_read('a'), call.input(0)), only_if(is_read('b'), call.input(1))});
    return ops::map(rule_.forward, call.dtype(), call.input(0), call.input(1));
  }

  void backward(Backward& call) override {
    for (size_t input = 0; input < 2; ++input) {
      if (!call.needs_grad(input)) continue;
      const auto [formula, reads] = rule_.partials[input];
      std::array<Tensor, 2> read;
      for (size_t i = 0; i < reads.size(); ++i) read[i] = call.saved(reads[i] - 'a');
      set_broadcast_grad(call, input, formula, call.grad(), read[0], read[1]);
    }
  }

 private:
  const BinaryRule& rule_;
};

class Where final : public Op {
 public:
  Where() : Op(where_def) {}

  void validate(Inputs inputs) override {
    if (inputs[0].dtype() != DType::boolean)
      throw Error("where: the condition must be bool, but is ", inputs[0].dtype());
    detail::broadcast_shape(name(), inputs);
  }

  Tensor forward(Forward& call) override {
    call.save({call.input(0)});
    return ops::map(Formula::where, call.dtype(), call.input(0), call.input(1), call.input(2));
  }

  void backward(Backward& call) override {
    const Tensor zero = ops::real_scalar(0, call.grad().device());
    if (call.needs_grad(1)) set_broadcast_grad(call, 1, Formula::where, call.saved(0), call.grad(), zero);
    if (call.needs_grad(2)) set_broadcast_grad(call, 2, Formula::where, call.saved(0), zero, call.grad());
  }
};

Tensor binary(const BinaryRule& rule, const Operand& a, const Operand& b) {
  return dispatch(std::make_unique<Binary>(rule), {a.beside(b), b.beside(a)});
}

}  // namespace

detail::OpList detail::arithmetic_ops() {
  return {&add_rule.def, &sub_rule.def,     &mul_rule.def,     &div_rule.def,
          &pow_rule.def, &maximum_rule.def, &minimum_rule.def, &where_def};
}

Tensor add(const Operand& a, const Operand& b) { return binary(add_rule, a, b); }
Tensor sub(const Operand& a, const Operand& b) { return binary(sub_rule, a, b); }
Tensor mul(const Operand& a, const Operand& b) { return binary(mul_rule, a, b); }
Tensor div(const Operand& a, const Operand& b) { return binary(div_rule, a, b); }
Tensor pow(const Operand& base, const Operand& exponent) { return binary(pow_rule, base, exponent); }
Tensor maximum(const Operand& a, const Operand& b) { return binary(maximum_rule, a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return binary(minimum_rule, a, b); }

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  return dispatch(std::make_unique<Where>(), {condition, a.beside(condition), b.beside(condition)});
}

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  // Not maximum and minimum, which would halve the gradient at the bounds.
  const Tensor raised = where(x < low, low, x);
  return where(raised > high, high, raised);
}

}  // namespace mantissa
