#pragma once

#include "backend.h"

namespace mantissa::ops::cpu {

// The kernels that others build on.
bool has_native_products(DType dtype);
void reduce(Reducer reducer, const Tensor& input, const Axes& axes, Tensor& result);

/// Hands bf16 to oneDNN even where it can only emulate it, which is slow. It lets any AVX-512 machine test
/// that path.
void force_onednn_bf16(bool forced);

}  // namespace mantissa::ops::cpu
