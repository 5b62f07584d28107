#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa {

Tensor softmax(const Tensor& x, int64_t axis);
Tensor log_softmax(const Tensor& x, int64_t axis);

}  // namespace mantissa
