#pragma once

#include "mantissa/ops/quantize.h"

namespace mantissa {

/// Rounds to a narrow format, and gives the values in the dtype of `x`, with any scale undone. Rows and
/// blocks run along `axis`. The gradient passes straight through.
Tensor quantize(const Tensor& x, const Quantizer& quantizer, int64_t axis = -1);

}  // namespace mantissa
