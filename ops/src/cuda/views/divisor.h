#pragma once

#include <bit>
#include <cstdint>

#include "cuda/views/pack.h"

namespace mantissa::ops::cuda {

template <class Index>
struct Division {
  Index quotient, remainder;
};

/// A positive number that a kernel divides others by, none of them negative.
template <class Index>
struct Divisor {
  Index value = 1;

  Divisor() = default;
  Divisor(int64_t divisor) : value(divisor) {}

  MANTISSA_PORTABLE Division<Index> divide(Index n) const { return {n / value, n % value}; }
};

/// A GPU has no instruction to divide integers, so this multiplies by the reciprocal, after Granlund and
/// Montgomery (1994).
template <>
struct Divisor<int32_t> {
  int32_t value = 1;
  uint32_t multiplier = 1;
  uint64_t shift = 0;

  Divisor() = default;
  Divisor(int64_t divisor)
      : value(static_cast<int32_t>(divisor)), shift(std::bit_width(static_cast<uint64_t>(divisor - 1))) {
    multiplier = static_cast<uint32_t>((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1);
  }

  MANTISSA_PORTABLE Division<int32_t> divide(int32_t n) const {
    const auto high = static_cast<uint32_t>(uint64_t{multiplier} * static_cast<uint32_t>(n) >> 32);
    const auto quotient = static_cast<int32_t>((high + n) >> static_cast<uint32_t>(shift));
    return {quotient, n - quotient * value};
  }
};

/// Where each place of one long row lies in a strided tensor.
template <class Index, int MostInnerAxes>
struct Strided {
  Index outermost_stride = 0;
  Index inner_axes = 0;                   ///< None for a tensor that is packed in the row's order.
  Divisor<Index> sizes[MostInnerAxes]{};  ///< Innermost first.
  Index strides[MostInnerAxes + MostInnerAxes % 2]{};

  MANTISSA_PORTABLE Index offset(Index place) const {
    Index total = 0;
    // Unrolled, as each thread would make its own copy of an array with a variable index.
    MANTISSA_UNROLL
    for (int axis = 0; axis < MostInnerAxes; ++axis) {
      if (axis >= inner_axes) break;
      const auto [outer, inner] = sizes[axis].divide(place);
      total += inner * strides[axis];
      place = outer;
    }
    return total + place * outermost_stride;
  }
};

}  // namespace mantissa::ops::cuda
