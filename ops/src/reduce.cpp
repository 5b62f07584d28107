#include "mantissa/ops/reduce.h"

#include "backend.h"

namespace mantissa::ops {

MANTISSA_KERNEL(reduce, void(Reducer reducer, const Tensor& input, const Axes& axes, Tensor& result))

Tensor reduce(Reducer reducer, const Tensor& input, const Axes& axes, DType dtype) {
  Shape shape = input.shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  Tensor result = Tensor::empty(shape, input.memory_order(), {dtype, input.device()});
  if (input.numel() > 0) {
    reduce_kernel(input.device())(reducer, input, axes, result);
  } else {
    copy(number(reducer == Reducer::mean ? math::not_a_number : 0), result);
  }
  return result;
}

Axes broadcast_axes(const Shape& shape, const Shape& stretched) {
  const int new_axes = stretched.size() - shape.size();
  Axes axes;
  for (int axis = 0; axis < stretched.size(); ++axis) {
    if (axis < new_axes || shape[axis - new_axes] != stretched[axis]) axes.push_back(axis);
  }
  return axes;
}

Tensor sum_to(const Tensor& input, const Shape& shape, DType dtype) {
  if (input.shape() == shape) return cast(input, dtype);
  return reshape(reduce(Reducer::sum, input, broadcast_axes(shape, input.shape()), dtype), shape);
}

}  // namespace mantissa::ops
