#pragma once

#include <optional>
#include <vector>

#include "mantissa/core/tensor.h"

// Copies of a tensor's elements in other places. They keep its dtype.

namespace mantissa {

enum class PadMode : uint8_t { constant, reflect, replicate, circular };

struct PadOptions {
  PadMode mode = PadMode::constant;
  double value = 0;
};

/// `widths` are a pair for each of the last axes, from the very last backwards: {left, right, top, bottom}
/// for images. A negative width crops.
Tensor pad(const Tensor& x, const std::vector<int64_t>& widths, const PadOptions& options = {});

Tensor flip(const Tensor& x, const Axes& axes);

/// Moves elements towards the end, from where they come round to the start. Without axes it flattens `x`
/// first, and restores its shape afterwards.
Tensor roll(const Tensor& x, const Dims& shifts, const Axes& axes = {});
inline Tensor roll(const Tensor& x, int64_t shift, std::optional<int64_t> axis = {}) {
  return roll(x, Dims{shift}, axis ? Axes{*axis} : Axes{});
}

/// Tiles the whole of `x`. There is a count for each axis, and any further ones go to new axes in front.
Tensor repeat(const Tensor& x, const Dims& counts);

/// Repeats each element where it stands. Without an axis it flattens `x` first.
Tensor repeat_interleave(const Tensor& x, int64_t count, std::optional<int64_t> axis = {});
/// With a count for each element along the axis. They are read from the device.
Tensor repeat_interleave(const Tensor& x, const Tensor& counts, std::optional<int64_t> axis = {});

/// The lower and the upper triangle of the last two axes, with zeros elsewhere. A positive `diagonal` is
/// above the main one.
Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);

}  // namespace mantissa
