#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa::ops::cuda {

/// Copies `source` into `result`, of the same shape, if one of the kernels that transpose or crop can.
bool try_rearranging(const Tensor& source, Tensor& result);

/// Copies `source`, of up to four axes, into a corner of the packed `result`, with zeros in the rest.
void pad_into(const Tensor& source, Tensor& result);

}  // namespace mantissa::ops::cuda
