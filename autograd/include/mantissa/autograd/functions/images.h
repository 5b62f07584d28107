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

struct Conv1dOptions {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
  Activation activation = Activation::none;
};

/// The same for [batch, channels, length], with a weight of [out, channels / groups, length].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Conv1dOptions& options = {});

struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d output_padding = 0;  ///< More rows and columns at the end. It is less than the stride.
  int64_t groups = 1;
  Size2d dilation = 1;
};

/// The transpose of conv2d(), which enlarges by the stride. `weight` is [channels, out / groups, height,
/// width].
Tensor conv_transpose2d(const Tensor& images, const Tensor& weight, const Tensor& bias = {},
                        const ConvTranspose2dOptions& options = {});

struct Pool2dOptions {
  std::optional<Size2d> stride;  ///< The kernel's size by default.
  Size2d padding = 0;            ///< At most half the kernel's size.
};

/// The first maximum of a window takes its gradient.
Tensor max_pool2d(const Tensor& images, Size2d kernel, const Pool2dOptions& options = {});
/// Padding counts as zeros.
Tensor avg_pool2d(const Tensor& images, Size2d kernel, const Pool2dOptions& options = {});

}  // namespace mantissa
