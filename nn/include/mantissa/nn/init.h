#pragma once

#include "mantissa/core/tensor.h"

/// Initial values for parameters, in f32. They follow manual_seed(), from a stream of their own. Inside
/// skip_init() they are NaN.
namespace mantissa::nn::init {

Tensor uniform(const Shape& shape, double low, double high);
Tensor normal(const Shape& shape, double mean, double deviation);
/// Uniform within 1 / sqrt(fan_in) of zero, which is PyTorch's default for linear and convolution layers.
Tensor fan_in_uniform(const Shape& shape, int64_t fan_in);

}  // namespace mantissa::nn::init
