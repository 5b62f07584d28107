#include "mantissa/autograd/functions/products.h"

#include "families.h"

#include "mantissa/autograd/functions/shape.h"
#include "mantissa/core/view.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"

namespace mantissa {
namespace {

using detail::only_if;

constexpr OpDef linear_def{"linear", PrecisionClass::lower, {Role::activation, Role::weight, Role::bias}};
constexpr OpDef matmul_def{"matmul", PrecisionClass::lower, {Role::activation}};

Tensor transposed(const Tensor& matrices) { return view::transpose(matrices, -2, -1); }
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
    const Tensor output = ops::matmul(rows, transposed(weight), call.dtype(), {call.input(2), activation_});
    call.save({only_if(call.needs_grad(1), rows), only_if(call.needs_grad(0), weight),
               only_if(activation_ == Activation::relu, output)});
    Shape shape = call.input(0).shape();
    shape.back() = weight.size(0);
    return with_shape(output, shape);
  }

  void backward(Backward& call) override {
    Tensor grad = as_rows(call.grad());
    if (activation_ == Activation::relu)
      grad = ops::map(ops::Formula::relu_grad, grad.dtype(), grad, call.saved(2));
    if (call.needs_grad(0)) {
      call.set_grad(0, with_shape(ops::matmul(grad, call.saved(1), call.grad_dtype(0)), call.input_shape(0)));
    }
    if (call.needs_grad(1))
      call.set_grad(1, ops::matmul(transposed(grad), call.saved(0), call.grad_dtype(1)));
    if (call.needs_grad(2)) call.set_grad(2, ops::sum_to(grad, call.input_shape(2), call.grad_dtype(2)));
  }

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
    call.save({only_if(call.needs_grad(1), call.input(0)), only_if(call.needs_grad(0), call.input(1))});
    return ops::matmul(call.input(0), call.input(1), call.dtype());
  }

  void backward(Backward& call) override {
    if (call.needs_grad(0)) set_product_grad(call, 0, call.grad(), transposed(call.saved(1)));
    if (!call.needs_grad(1)) return;
    if (call.input_shape(1).size() == 2) {
      // One matrix served the whole batch, so one long product sums its gradient.
      return set_product_grad(call, 1, transposed(as_rows(call.saved(0))), as_rows(call.grad()));
    }
    set_product_grad(call, 1, transposed(call.saved(0)), call.grad());
  }

 private:
  static void set_product_grad(Backward& call, size_t input, const Tensor& left, const Tensor& right) {
    const Shape& shape = call.input_shape(input);
    const bool was_broadcast = batch_of(shape) != batch_of(call.grad().shape());
    const Tensor products = ops::matmul(left, right, was_broadcast ? DType::f32 : call.grad_dtype(input));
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
