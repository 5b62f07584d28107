#include "mantissa/autograd/functions/products.h"

#include "families.h"
#include "product_operands.h"

#include "mantissa/autograd/functions/shape.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"

namespace mantissa {
namespace {

using detail::multiply;
using detail::sums_last_axis;
using detail::sums_rows;
using detail::transposed;
using ops::Quantized;

constexpr OpDef linear_def{
    "linear", PrecisionClass::lower, {Role::activation, Role::weight, Role::bias}, detail::product};
constexpr OpDef matmul_def{"matmul", PrecisionClass::lower, {Role::activation}, detail::product};

Shape batch_of(const Shape& matrices) { return matrices.slice(0, matrices.size() - 2); }

/// All the leading axes as one.
Tensor as_rows(const Tensor& x) {
  return x.rank() == 2 ? x : ops::reshape(x, {element_count(x.shape().slice(0, x.rank() - 1)), x.size(-1)});
}

Tensor with_shape(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : ops::reshape(x, shape);
}

class Linear final : public Op {
 public:
  explicit Linear(Activation activation) : Op(linear_def), activation_(activation) {}

  void validate(Inputs inputs) override {
    const Tensor& x = inputs[0];
    const Tensor& weight = inputs[1];
    if (weight.rank() != 2)
      throw Error("linear: the weight must be [out, in], but its shape is ", weight.shape());
    if (x.rank() == 0 || x.size(-1) != weight.size(1)) {
      throw Error("linear: a weight of shape ", weight.shape(), " needs inputs of shape [..., ",
                  weight.size(1), "], but got ", x.shape());
    }
    detail::check_bias(name(), weight, inputs[2]);
  }

  Tensor forward(Forward& call) override {
    const Tensor rows = as_rows(call.input(0));
    const Tensor& weight = call.input(1);
    const auto operands = detail::forward_operands(call, rows, weight, sums_last_axis, sums_last_axis);
    const Tensor output = call.rounder().result(
        Site::forward_output, call.dtype(), -1, activation_, [&](DType dtype, Activation activation) {
          return multiply(operands.first, transposed(operands.second), dtype, call.input(2), activation);
        });
    call.save({detail::only_if(activation_ == Activation::relu, output)});
    Shape shape = call.input(0).shape();
    shape.back() = weight.size(0);
    return with_shape(output, shape);
  }

  void backward(Backward& call) override {
    Tensor grad = as_rows(call.grad());
    if (activation_ == Activation::relu)
      grad = ops::map(ops::Formula::relu_grad, grad.dtype(), grad, call.saved(4));
    const auto product = [&](Site site, size_t input, const Quantized& a, const Quantized& b) {
      return call.rounder().result(site, call.grad_dtype(input), -1, Activation::none,
                                   [&](DType dtype, Activation) { return multiply(a, b, dtype); });
    };
    detail::GradientOperands operands(call, grad);
    if (call.needs_grad(0)) {
      const auto [g, weight] = operands.for_input(sums_last_axis, sums_rows);
      call.set_grad(0, with_shape(product(Site::input_gradient_result, 0, g, weight), call.input_shape(0)));
    }
    if (call.needs_grad(1)) {
      const auto [g, input] = operands.for_weight(sums_rows);
      call.set_grad(1, product(Site::weight_gradient_result, 1, transposed(g), input));
    }
    if (call.needs_grad(2)) call.set_grad(2, ops::sum_to(grad, call.input_shape(2), call.grad_dtype(2)));
  }

  Attributes attributes() const override { return {{"relu", detail::relu_attribute(activation_)}}; }

 private:
  Activation activation_;
};

class Matmul final : public Op {
 public:
  Matmul() : Op(matmul_def) {}

  void validate(Inputs inputs) override {
    broadcast_shapes(name(), batch_of(inputs[0].shape()), batch_of(inputs[1].shape()));
  }

  Tensor forward(Forward& call) override {
    const auto [a, b] =
        detail::forward_operands(call, call.input(0), call.input(1), sums_last_axis, sums_rows);
    return multiply(a, b, call.dtype());
  }

  void backward(Backward& call) override {
    detail::GradientOperands operands(call, call.grad());
    if (call.needs_grad(0)) {
      const auto [g, b] = operands.for_input(sums_last_axis, sums_last_axis);
      set_product_grad(call, 0, g, transposed(b));
    }
    if (!call.needs_grad(1)) return;
    auto [g, a] = operands.for_weight(sums_rows);
    if (call.input_shape(1).size() == 2) {
      // One matrix served the whole batch, so one long product sums its gradient.
      g.values = as_rows(g.values);
      a.values = as_rows(a.values);
    }
    set_product_grad(call, 1, transposed(a), g);
  }

 private:
  static void set_product_grad(Backward& call, size_t input, const Quantized& left, const Quantized& right) {
    const Shape& shape = call.input_shape(input);
    const bool was_broadcast = batch_of(shape) != batch_of(call.grad().shape());
    const Tensor products = multiply(left, right, was_broadcast ? DType::f32 : call.grad_dtype(input));
    call.set_grad(input, ops::sum_to(products, shape, call.grad_dtype(input)));
  }
};

}  // namespace

detail::OpList detail::product_ops() { return {&linear_def, &matmul_def}; }

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation) {
  return dispatch(std::make_unique<Linear>(activation), {x, weight, bias});
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0 || a.size(-1) != b.size(b.rank() == 1 ? 0 : -2)) {
    throw Error("matmul: cannot multiply the shapes ", a.shape(), " and ", b.shape());
  }
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  return dispatch(std::make_unique<Matmul>(), {a, b});
}

}  // namespace mantissa
