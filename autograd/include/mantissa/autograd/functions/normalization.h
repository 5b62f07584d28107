#pragma once

#include "mantissa/ops/matmul.h"

// Weights, biases and statistics are f32 state, which autocast never lowers. A weight or bias may be
// undefined.

namespace mantissa {

struct LayerNormOptions {
  double eps = 1e-5;
  Activation activation = Activation::none;
};

/// Normalises over the last axes of `x`, whose sizes are `shape`, as those of `weight` and `bias` are.
Tensor layer_norm(const Tensor& x, const Shape& shape, const Tensor& weight = {}, const Tensor& bias = {},
                  const LayerNormOptions& options = {});

/// fp32's, in every precision.
inline constexpr double default_rms_eps = 0x1p-23;

/// The same without a mean or a bias: it divides by the root of the mean square.
Tensor rms_norm(const Tensor& x, const Shape& shape, const Tensor& weight = {}, double eps = default_rms_eps);

/// Normalises each of `groups` runs of channels, in each sample of [batch, channels, ...]. The weight and the
/// bias are [channels].
Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

struct BatchNormOptions {
  /// Uses the batch's statistics, and moves the running ones towards them if they are defined.
  bool training = false;
  double momentum = 0.1;  ///< The batch's share of the new running value.
  double eps = 1e-5;
  Activation activation = Activation::none;
};

/// Normalises each channel of [batch, channels, ...]. The other tensors are [channels]. The running variance
/// has Bessel's correction, and a statistic that is not finite is never taken in.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {}, const BatchNormOptions& options = {});

}  // namespace mantissa
