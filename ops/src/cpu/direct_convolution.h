#pragma once

#include "mantissa/ops/convolution.h"

/// Convolution for few channels, where oneDNN, which fills its vectors with channels, leaves most lanes
/// empty. It works on one image at a time, widened to f32 while it is in cache, so every dtype runs at about
/// the same speed.
namespace mantissa::ops::cpu::direct {

bool suits(const Tensor& input, const Tensor& weight, const Convolution& convolution);

void forward(const Tensor& input, const Tensor& weight, const Tensor& bias, const Convolution& convolution,
             Tensor& output);

void backward(const Tensor& grad, const Tensor& output, const Tensor& input, const Tensor& weight,
              const Convolution& convolution, ConvolutionGradients& gradients);

}  // namespace mantissa::ops::cpu::direct
