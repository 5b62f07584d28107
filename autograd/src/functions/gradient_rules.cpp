#include "functions/gradient_rules.h"

#include "mantissa/ops/reduce.h"

namespace mantissa::detail {
namespace {

constexpr OpDef linear_map_def{"linear map", PrecisionClass::as_is, {Role::activation}};

class LinearMap final : public Primitive {
 public:
  LinearMap(LinearKernel kernel, LinearKernel transpose)
      : Primitive(linear_map_def), kernel_(std::move(kernel)), transpose_(std::move(transpose)) {}

  Tensor forward(Forward& call) override { return kernel_(call.input(0)); }
  void backward(Backward& call) override { call.set_grad(0, linear_gradient(call, kernel_, transpose_)); }

 private:
  LinearKernel kernel_, transpose_;
};

}  // namespace

void set_summed_grad(Backward& call, size_t input, const Tensor& terms) {
  const Shape& shape = call.input_shape(input);
  if (!call.is_recorded()) return call.set_grad(input, ops::sum_to(terms, shape, call.grad_dtype(input)));
  if (terms.shape() == shape) return call.set_grad(input, terms);
  call.set_grad(input, reshape(sum(terms, ops::broadcast_axes(shape, terms.shape())), shape));
}

Tensor apply_linear(const Tensor& x, LinearKernel kernel, LinearKernel transpose) {
  return dispatch(std::make_unique<LinearMap>(std::move(kernel), std::move(transpose)), {x});
}

}  // namespace mantissa::detail
