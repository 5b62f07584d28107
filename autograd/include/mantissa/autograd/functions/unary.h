#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa {

// These keep an integer dtype.
Tensor neg(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor relu(const Tensor& x);
// These too. Their gradient is zero.
/// -1, 0 or 1. NaN stays NaN.
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// A tie goes to the even neighbour.
Tensor round(const Tensor& x);

// These turn integers into f32.
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
/// exp(x) - 1 and log(1 + x), accurate near zero.
Tensor expm1(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
/// The error function.
Tensor erf(const Tensor& x);
/// The exact form, with the error function.
Tensor gelu(const Tensor& x);

inline Tensor operator-(const Tensor& x) { return neg(x); }

}  // namespace mantissa
