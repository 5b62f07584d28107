#pragma once

#include "mantissa/ops/convolution.h"

namespace mantissa::ops::cuda {

/// Which of a convolution's three tensors is computed from the other two.
enum class Pass : uint8_t { output, input_gradient, weight_gradient };

/// The three, or their gradients: packed channels-last, aligned, and of one dtype.
struct ConvolutionTensors {
  Tensor input, weight, output;
};

/// With `accumulate`, the result is added, in fp32, to what its tensor holds. False if cuDNN has no algorithm
/// that keeps the promises on precision and determinism.
bool try_cudnn(Pass pass, ConvolutionTensors& tensors, const Convolution& convolution, bool accumulate);

}  // namespace mantissa::ops::cuda
