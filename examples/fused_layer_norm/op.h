#pragma once

#include <mantissa/mantissa.h>

namespace example {

/// Normalises the last axis of `x`. `gain` and `bias` are vectors of its size.
mantissa::Tensor fused_layer_norm(const mantissa::Tensor& x, const mantissa::Tensor& gain,
                                  const mantissa::Tensor& bias, double eps = 1e-5);

/// Takes the place of nn::LayerNorm, and of its weights in a file.
struct FusedLayerNorm : mantissa::nn::Module<FusedLayerNorm> {
  explicit FusedLayerNorm(int64_t width)
      : weight(add_parameter("weight", mantissa::ones({width}))),
        bias(add_parameter("bias", mantissa::zeros({width}))) {}

  mantissa::Tensor forward(const mantissa::Tensor& x) const { return fused_layer_norm(x, weight, bias); }

  mantissa::Parameter& weight;
  mantissa::Parameter& bias;
};

}  // namespace example
