#pragma once

#include <optional>

#include "mantissa/ops/matmul.h"
#include "mantissa/ops/window.h"

// Images are [batch, channels, height, width] with any strides. Results lie channels-last in memory.

namespace mantissa {

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  Activation activation = Activation::none;
};

/// `weight` is [out, channels / groups, height, width], and `bias` is [out] or undefined.
Tensor conv2d(const Tensor& images, const Tensor& weight, const Tensor& bias = {},
              const Conv2dOptions& options = {});

struct Pool2dOptions {
  std::optional<Size2d> stride;  ///< The kernel's size by default.
  Size2d padding = 0;            ///< At most half the kernel's size.
};

/// The first maximum of a window takes its gradient.
Tensor max_pool2d(const Tensor& images, Size2d kernel, const Pool2dOptions& options = {});
/// Padding counts as zeros.
Tensor avg_pool2d(const Tensor& images, Size2d kernel, const Pool2dOptions& options = {});

}  // namespace mantissa
