#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa {

/// Zeroes each element with this probability, to the nearest 2^-16, and scales the rest to keep the mean. It
/// follows manual_seed(), from a stream of its own. Outside training it gives `x`.
Tensor dropout(const Tensor& x, double probability, bool training = true);

}  // namespace mantissa
