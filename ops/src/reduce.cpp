#include "mantissa/ops/reduce.h"

#include "backend.h"

namespace mantissa::ops {

Tensor reduce(Reducer reducer, const Tensor& input, const Axes& axes, DType dtype) {
  Shape shape = input.shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  Tensor result = Tensor::empty(shape, input.memory_order(), {dtype, input.device()});
  if (input.numel() > 0) {
    backend(input).reduce(reducer, input, axes, result);
  } else {
    copy(real_scalar(reducer == Reducer::mean ? math::not_a_number : 0, input.device()), result);
  }
  return result;
}

Tensor sum_to(const Tensor& input, const Shape& shape, DType dtype) {
  if (input.shape() == shape) return cast(input, dtype);
  const int new_axes = input.rank() - shape.size();
  Axes axes;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axis < new_axes || shape[axis - new_axes] != input.shape()[axis]) axes.push_back(axis);
  }
  return reshape(reduce(Reducer::sum, input, axes, dtype), shape);
}

}  // namespace mantissa::ops
