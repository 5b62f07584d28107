#pragma once

#include "mantissa/core/tensor.h"
#include "mantissa/ops/window.h"

// Pooling takes floating images [N, C, H, W] and an undilated window, and gives channels-last images.

namespace mantissa::ops {

struct MaxPooled {
  Tensor output;
  Tensor winners;  ///< Where in its row-major window each maximum was.
};

MaxPooled max_pool2d(const Tensor& input, const Window& window);
Tensor max_pool2d_backward(const Tensor& grad, const Tensor& winners, const Shape& input_shape,
                           const Window& window);

/// Padding counts as zeros.
Tensor avg_pool2d(const Tensor& input, const Window& window);
Tensor avg_pool2d_backward(const Tensor& grad, const Shape& input_shape, const Window& window);

}  // namespace mantissa::ops
