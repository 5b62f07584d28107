#pragma once

#include <cstdint>

#include "mantissa/core/tensor.h"

namespace mantissa::train {

/// Mixup's lambda for one batch, drawn from Beta(alpha, alpha). It depends only on the arguments.
double mixup_lambda(double alpha, uint64_t seed, int64_t epoch, int64_t batch);

/// Moves each sample one place on, and the last to the front, as torchvision's MixUp pairs them.
Tensor mixup_partners(const Tensor& samples);

}  // namespace mantissa::train
