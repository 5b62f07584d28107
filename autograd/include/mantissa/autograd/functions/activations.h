#pragma once

#include "mantissa/autograd/functions/operand.h"

// Beside relu, gelu, tanh and sigmoid, which are in unary.h. Integers become f32.

namespace mantissa {

/// x sigmoid(x), also called swish.
Tensor silu(const Tensor& x);
/// GELU's approximation by tanh, as in GPT-2.
Tensor gelu_tanh(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
Tensor elu(const Tensor& x, double alpha = 1);
/// log(1 + exp(beta x)) / beta, or x itself where beta x is above the threshold.
Tensor softplus(const Operand& x, double beta = 1, double threshold = 20);
/// The first half of an axis times the sigmoid of the second.
Tensor glu(const Tensor& x, int64_t axis = -1);

}  // namespace mantissa
