#pragma once

#include <vector>

#include "mantissa/core/tensor.h"

// Negative axes count from the end. A view shares its input's storage.

namespace mantissa {

/// A view where strides allow one, else a copy. One size may be -1, to be worked out.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Merges the axes from `first_axis` to `last_axis`.
Tensor flatten(const Tensor& x, int64_t first_axis = 0, int64_t last_axis = -1);
Tensor unsqueeze(const Tensor& x, int64_t axis);
/// Removes an axis, which must have size 1.
Tensor squeeze(const Tensor& x, int64_t axis);

// These are always views.
Tensor permute(const Tensor& x, const Axes& order);
Tensor transpose(const Tensor& x, int64_t first_axis, int64_t second_axis);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// As Python's `start:stop:step` along one axis, with a positive step.
Tensor slice(const Tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step = 1);
/// One index along an axis, which the result no longer has.
Tensor select(const Tensor& x, int64_t axis, int64_t index);
/// Consecutive parts of these sizes, which add up to that of the axis.
std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int64_t axis = 0);
/// Consecutive parts of one size. The last may be shorter.
std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t axis = 0);
/// split() into at most `count` parts.
std::vector<Tensor> chunk(const Tensor& x, int64_t count, int64_t axis = 0);
/// select() at every index.
std::vector<Tensor> unbind(const Tensor& x, int64_t axis = 0);

/// Joins tensors along an axis that they have.
Tensor cat(const std::vector<Tensor>& tensors, int64_t axis = 0);
/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& tensors, int64_t axis = 0);

/// Converts, whatever the policy. Floats round to nearest even; floats become integers by dropping their
/// fraction.
Tensor cast(const Tensor& x, DType dtype);
/// Moves to another device. The gradient comes back.
Tensor to_device(const Tensor& x, Device device);
/// A row-major copy with storage of its own.
Tensor clone(const Tensor& x);
/// `x` if it is row-major already, else clone(x).
Tensor contiguous(const Tensor& x);

}  // namespace mantissa
