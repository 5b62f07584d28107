#pragma once

#include "mantissa/core/tensor.h"

/// Views for kernels and backward rules. They share storage and record nothing; models use the differentiable
/// functions of the same names in namespace mantissa.
namespace mantissa::view {

Tensor permute(const Tensor& tensor, const Axes& order);
Tensor transpose(const Tensor& tensor, int64_t first_axis, int64_t second_axis);
/// The order that transpose() permutes by.
Axes swapped_axes(int rank, int64_t first_axis, int64_t second_axis);

/// Indices start, start + step, ... below `stop`. As in Python, negative bounds count from the end, and
/// bounds past an end stop there.
Tensor slice(const Tensor& tensor, int64_t axis, int64_t start, int64_t stop, int64_t step = 1);

Tensor broadcast_to(const Tensor& tensor, const Shape& shape);
/// The strides of broadcast_to(tensor, shape).
Strides broadcast_strides(const Tensor& tensor, const Shape& shape);

/// `wanted` with its -1, if any, worked out. Throws unless it has as many elements as `current`.
Shape resolve_shape(const Shape& current, const Shape& wanted);
/// Undefined if no strides can express the new shape, so that it takes a copy.
Tensor try_reshape(const Tensor& tensor, const Shape& shape);

}  // namespace mantissa::view
