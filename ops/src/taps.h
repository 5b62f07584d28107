#pragma once

#include "bisection.h"

#include "mantissa/ops/resampling.h"

// Which pixels a resampling reads, for every back end.

namespace mantissa::ops {

/// The input pixels [first, end) that make one output pixel. Neither bound falls as that pixel's place rises.
struct Taps {
  int64_t first, end;
  float first_weight, later_weight;

  MANTISSA_PORTABLE float weight(int64_t pixel) const { return pixel == first ? first_weight : later_weight; }
};

MANTISSA_PORTABLE Taps taps_of(const AxisResampling& axis, int64_t place) {
  using Rule = AxisResampling::Rule;
  if (axis.rule == Rule::area) {
    const int64_t first = place * axis.from / axis.to,
                  end = ((place + 1) * axis.from + axis.to - 1) / axis.to;
    const float share = 1.0F / static_cast<float>(end - first);
    return {first, end, share, share};
  }
  const auto own = static_cast<float>(place);
  const float centre = axis.rule == Rule::linear ? axis.step * (own + 0.5F) - 0.5F : axis.step * own;
  const int64_t below = centre > 0 ? static_cast<int64_t>(centre) : 0;
  if (below >= axis.from - 1) return {axis.from - 1, axis.from, 1, 0};
  const float beyond = axis.rule == Rule::nearest ? 0 : centre - static_cast<float>(below);
  return beyond > 0 ? Taps{below, below + 2, 1 - beyond, beyond} : Taps{below, below + 1, 1, 0};
}

/// One axis of a resampling, or of its transpose.
struct AxisMap {
  AxisResampling axis;
  bool is_transposed;

  struct Span {
    int64_t first, end;
  };

  MANTISSA_PORTABLE int64_t input_size() const { return is_transposed ? axis.to : axis.from; }
  MANTISSA_PORTABLE int64_t output_size() const { return is_transposed ? axis.from : axis.to; }

  /// The input pixels that reach this output pixel.
  MANTISSA_PORTABLE Span sources(int64_t output) const {
    if (!is_transposed) return {taps_of(axis, output).first, taps_of(axis, output).end};
    return {count_preceding(0, axis.to, [&](int64_t at) { return taps_of(axis, at).end <= output; }),
            count_preceding(0, axis.to, [&](int64_t at) { return taps_of(axis, at).first <= output; })};
  }

  MANTISSA_PORTABLE float weight(int64_t output, int64_t input) const {
    return is_transposed ? taps_of(axis, input).weight(output) : taps_of(axis, output).weight(input);
  }
};

}  // namespace mantissa::ops
