#pragma once

#include "cuda/launch/launch.h"

#include "mantissa/core/tensor.h"

// A scale for a whole tensor needs its largest magnitude, which the kernel that writes the tensor can measure
// for next to nothing. That kernel cannot know what will read its result, so the back end remembers which
// kernels' results it was asked about, and from the next step on those measure. The value is the same either
// way.

namespace mantissa::ops::cuda {

/// Numbers for the kernels that can measure. A formula's is its own value.
enum class Producer : int16_t { dropout = -1, layer_norm = -2, loss_gradient = -3 };

/// For a kernel that is about to write all of `result`, once that counts as written.
Amax amax_if_wanted(Producer producer, const Tensor& result);

}  // namespace mantissa::ops::cuda
