#pragma once

#include "mantissa/ops/convolution.h"

/// 3x3 convolution in a quarter of the multiplications, all in f32. Each 4x4 tile of the output becomes 36
/// independent products over the channels. Its rounding error is a few times that of a plain sum, and is
/// shared within a tile.
namespace mantissa::ops::cpu::winograd {

bool suits(const Shape& input, const Shape& weight, const Convolution& convolution);

void forward(const Tensor& input, const Tensor& weight, const Tensor& bias, const Convolution& convolution,
             Tensor& output);

// `grad` has passed any activation.

void input_gradient(const Tensor& grad, const Tensor& weight, Size2d padding, Tensor& result);
void weight_gradient(const Tensor& grad, const Tensor& input, Size2d padding, Tensor& result);

}  // namespace mantissa::ops::cpu::winograd
