#pragma once

#include "mantissa/ops/formulas.h"

namespace mantissa::ops {

/// The arithmetic of layer norm and batch norm at one element, for every back end.
template <bool Gelu = false>
struct NormElement {
  float mean, inverse_deviation, gain, bias;
  float floor;  ///< 0 under a ReLU, and otherwise NaN, which no value is below.

  MANTISSA_PORTABLE float standardized(float x) const { return (x - mean) * inverse_deviation; }
  MANTISSA_PORTABLE float affine(float x) const { return standardized(x) * gain + bias; }

  MANTISSA_PORTABLE float output(float x) const {
    const float y = affine(x);
    return Gelu ? formula::gelu(y) : (y < floor ? floor : y);
  }

  /// What the activation lets through of the gradient `g`. Working that out again costs less than reading the
  /// output.
  MANTISSA_PORTABLE float passed(float g, float x) const {
    return Gelu ? formula::gelu_grad(g, affine(x)) : (affine(x) <= floor ? 0 : g);
  }

  /// With h = passed * gain, `shift` is the mean of h over the elements that share the statistics, and
  /// `projection` that of h * standardized. They are what reaches x through the mean and through the
  /// deviation.
  MANTISSA_PORTABLE float input_gradient(float g, float x, float shift, float projection) const {
    return inverse_deviation * (passed(g, x) * gain - shift - standardized(x) * projection);
  }
};

}  // namespace mantissa::ops
