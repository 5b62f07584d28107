#pragma once

#include "mantissa/ops/matmul.h"

namespace mantissa::ops::cpu {

/// Whether blocked_product() takes these operands of matmul(), and is the faster for them.
bool suits_blocked_product(const Tensor& a, const Tensor& b);

/// A product in f32 that widens its operands, and finishes its sums, a cached block at a time.
void blocked_product(const Tensor& a, const Tensor& b, const Epilogue& epilogue, Tensor& result);

}  // namespace mantissa::ops::cpu
