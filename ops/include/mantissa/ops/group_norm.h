#pragma once

#include "mantissa/core/tensor.h"

// The passes of group norm over a floating `x` of [samples, pixels, channels], which is not empty. A `grad`
// has that shape too, or is undefined. The other tensors are f32 of [samples, 1, channels].

namespace mantissa::ops {

struct PixelSums {
  Tensor plain, weighted;
};

/// With d = x - origin, the sums over the pixels of `grad` and of its product with d. Without it, d takes its
/// place.
PixelSums pixel_sums(const Tensor& x, const Tensor& origin, const Tensor& grad = {});

struct ChannelLine {
  Tensor origin, slope, offset;
  Tensor grad_factor;  ///< Only with a `grad`.
};

/// (x - origin) slope + offset + grad grad_factor, row-major.
Tensor along_channel_lines(const Tensor& x, const ChannelLine& line, const Tensor& grad, DType dtype);

}  // namespace mantissa::ops
