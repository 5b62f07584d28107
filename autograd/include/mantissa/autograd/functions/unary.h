#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa {

// These keep an integer dtype.
Tensor neg(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor relu(const Tensor& x);

// These turn integers into f32.
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
/// The error function.
Tensor erf(const Tensor& x);
/// The exact form, with the error function.
Tensor gelu(const Tensor& x);

inline Tensor operator-(const Tensor& x) { return neg(x); }

}  // namespace mantissa
