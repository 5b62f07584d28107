#pragma once

#include "mantissa/ops/matmul.h"

namespace mantissa {

/// [..., M, K] times [..., K, N], with the leading axes broadcast. As in NumPy, a vector counts as a row on
/// the left and as a column on the right, and that axis is dropped from the result.
Tensor matmul(const Tensor& a, const Tensor& b);

/// `x` [..., in] times the transpose of `weight` [out, in], plus `bias` [out] if it is defined.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Activation activation = Activation::none);

}  // namespace mantissa
