#pragma once

#include "mantissa/ops/matmul.h"

namespace mantissa {

/// [..., M, K] times [..., K, N], with the leading axes broadcast. As in NumPy, a vector counts as a row on
/// the left and as a column on the right, and that axis is dropped from the result.
Tensor matmul(const Tensor& a, const Tensor& b);

/// `x` [..., in] times the transpose of `weight` [out, in], plus `bias` [out] if it is defined.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Activation activation = Activation::none);

/// The same op for a `weight` that is stored as [in, out], as GPT-2's are.
Tensor transposed_linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                         Activation activation = Activation::none);

/// Sums products of the operands over the letters that the output lacks, as in "bij,bjk->bik". Without "->",
/// the output has the letters that occur once, in alphabetical order. "..." stands for further axes, which
/// broadcast. The operands are multiplied from left to right.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

}  // namespace mantissa
