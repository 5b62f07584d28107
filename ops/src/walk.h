#pragma once

#include "mantissa/core/tensor.h"

// Kernels on every device see a tensor as one long row, in an axis order of their choosing.

namespace mantissa::ops {

constexpr int64_t divide_up(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return divide_up(value, step) * step; }

/// Where the long row lies in memory, in as few axes as possible but at least one, outermost first.
struct MergedAxes {
  Shape sizes;
  Strides strides;
};

/// Takes `tensor` as if broadcast to `shape`.
MergedAxes merge_axes(const Tensor& tensor, const Axes& order, const Shape& shape);

/// `order` with `axes` moved to its end.
Axes with_axes_last(const Axes& order, const Axes& axes);

/// `axes`, in the order in which `tensor` nests them.
Axes in_memory_order(const Tensor& tensor, const Axes& axes);

/// Whether, in a reduction over `axes`, neighbours in memory belong to different results.
bool neighbours_stay_apart(const Tensor& tensor, const Axes& axes);

}  // namespace mantissa::ops
