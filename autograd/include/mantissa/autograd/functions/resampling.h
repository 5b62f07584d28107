#pragma once

#include <optional>

#include "mantissa/core/tensor.h"
#include "mantissa/ops/window.h"

// These give images [batch, channels, height, width] another size.

namespace mantissa {

enum class Interpolation : uint8_t { nearest, bilinear };

/// Factors for the height and the width. One number stands for both.
struct Scale2d {
  constexpr Scale2d(double both) : height(both), width(both) {}
  constexpr Scale2d(double down, double across) : height(down), width(across) {}

  double height, width;
};

/// Give either a size or a factor. A scaled size is rounded down.
struct InterpolateOptions {
  std::optional<Size2d> size;
  std::optional<Scale2d> scale_factor;
  Interpolation mode = Interpolation::nearest;
  bool align_corners =
      false;  ///< For `bilinear`: lines up the centres of the corner pixels, and not their edges.
};

Tensor interpolate(const Tensor& images, const InterpolateOptions& options);

/// Pooling to a given size. Where that does not divide the images', neighbouring windows overlap.
Tensor adaptive_avg_pool2d(const Tensor& images, Size2d size);
Tensor adaptive_max_pool2d(const Tensor& images, Size2d size);

}  // namespace mantissa
