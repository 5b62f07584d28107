#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa::ops {

/// NaN counts as both the largest and the smallest value. An arg-reduction gives the first such index.
enum class Reducer : uint8_t { sum, mean, max, absolute_max, min, argmax, argmin };

/// Reduces over `axes`, which are distinct and not negative, and stay in the result with size 1. Only sum and
/// mean accept an empty axis. An index counts through `axes` in row-major order.
Tensor reduce(Reducer reducer, const Tensor& input, const Axes& axes, DType dtype);

/// The axes of `stretched` that broadcasting has added to `shape`, or made longer.
Axes broadcast_axes(const Shape& shape, const Shape& stretched);

/// Undoes broadcasting: sums `input` down to `shape`. It may return `input` itself.
Tensor sum_to(const Tensor& input, const Shape& shape, DType dtype);

}  // namespace mantissa::ops
