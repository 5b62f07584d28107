#pragma once

#include <string_view>

#include "walk.h"

#include "mantissa/core/tensor.h"
#include "mantissa/ops/float_math.h"

// What the indexing kernels of all back ends share. A lane is the elements that differ only along one axis.

namespace mantissa::ops {

/// For each place in `shape`, the first element of that place's lane in `tensor`.
inline Tensor lane_starts(const Tensor& tensor, int axis, const Shape& shape) {
  Strides strides = tensor.strides();
  strides[axis] = 0;
  return tensor.as_strided(shape, strides, 0);
}

/// The row-major order, but with `axis` innermost.
inline Axes lanes_last(const Tensor& tensor, int axis) {
  return with_axes_last(Axes::iota(tensor.rank()), {axis});
}

[[noreturn]] void throw_index_out_of_range(std::string_view op, int64_t index, int64_t position,
                                           int64_t size);

// Integers that are in the same order as the values, so that one comparison sorts every dtype.

MANTISSA_PORTABLE int64_t sort_key(int64_t value, bool descending) { return descending ? ~value : value; }

MANTISSA_PORTABLE int64_t sort_key(float value, bool descending) {
  const int64_t magnitude = bits_as<uint32_t>(value) & 0x7FFFFFFFU;
  return sort_key(value != value ? INT64_MAX : (value < 0 ? -magnitude : magnitude), descending);
}

}  // namespace mantissa::ops
