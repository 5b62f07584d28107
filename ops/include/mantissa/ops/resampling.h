#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa::ops {

/// How one axis of an image changes its size. The arithmetic is PyTorch's, in float.
struct AxisResampling {
  enum class Rule : int32_t { nearest, linear, linear_between_corners, area };

  int64_t from, to;
  Rule rule;
  float step;  ///< Input pixels for each output pixel. `area` does not read it.
};

struct Resampling {
  AxisResampling rows, columns;
};

/// Floating images [N, C, H, W] give channels-last ones. No size is 0, but for N and C.
Tensor resample(const Tensor& images, const Resampling& resampling);
/// The transpose of that linear map. Each sum is taken in one order.
Tensor resample_backward(const Tensor& grad, const Resampling& resampling);

}  // namespace mantissa::ops
