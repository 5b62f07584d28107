#pragma once

#include "mantissa/ops/convolution.h"

/// Convolution in fewer multiplications, all in f32. Each tile of the output becomes 36 independent products
/// over the channels: a 4x4 tile for 3x3 filters, in place of 144, or a 2x2 tile for 5x5, in place of 100.
/// Its rounding error is a few times that of a plain sum, and is shared within a tile.
namespace mantissa::ops::cpu::winograd {

/// Whether it applies, and should beat plain sums whose multiplications run `rival_rate` times as fast as
/// f32's.
bool suits(const Shape& input, const Shape& weight, const Convolution& convolution, double rival_rate);

void forward(const Tensor& input, const Tensor& weight, const Tensor& bias, const Convolution& convolution,
             Tensor& output);

// `grad` has passed any activation.

void input_gradient(const Tensor& grad, const Tensor& weight, Size2d padding, Tensor& result);
void weight_gradient(const Tensor& grad, const Tensor& input, Size2d padding, Tensor& result);

}  // namespace mantissa::ops::cpu::winograd
