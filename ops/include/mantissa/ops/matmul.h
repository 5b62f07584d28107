#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa {

/// What a product or convolution applies to its result before storing it.
enum class Activation : uint8_t { none, relu };

namespace ops {

struct Epilogue {
  Tensor bias;  ///< One value for each column, or undefined.
  Activation activation = Activation::none;
};

/// [..., M, K] times [..., K, N], with the leading axes broadcast. The operands share one floating dtype.
Tensor matmul(const Tensor& a, const Tensor& b, DType dtype, const Epilogue& epilogue = {});

}  // namespace ops
}  // namespace mantissa
