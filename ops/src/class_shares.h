#pragma once

#include "mantissa/core/portable.h"

namespace mantissa::ops {

/// A classification loss on one row, for all back ends. With class weights w, smoothing s, C classes and the
/// target t, class c has the share w[c] (s / C + (1 - s) [c = t]), and the loss is -sum(share l) for the
/// log-probabilities l. So the gradient of l is -share, and that of a logit is p sum(share) - share.
struct ClassShares {
  float of_each;    ///< s / C, which multiplies each class's weight.
  float of_target;  ///< What the target has beyond that.

  MANTISSA_PORTABLE ClassShares(float smoothing, float classes, float target_weight)
      : of_each(smoothing / classes), of_target((1 - smoothing) * target_weight) {}

  // The sums over all classes are functions, which are called only with smoothing. Multiplying by zero would
  // not do, as a masked class has a log-probability of minus infinity.

  template <class Sum>
  MANTISSA_PORTABLE float loss(float target_log_probability, Sum weighted_log_probabilities) const {
    const float own = 0 - of_target * target_log_probability;
    return of_each == 0 ? own : own - of_each * weighted_log_probabilities();
  }

  template <class Sum>
  MANTISSA_PORTABLE float total(Sum weights) const {
    return of_each == 0 ? of_target : of_target + of_each * weights();
  }

  /// A score's gradient is exponential * per_exponential - weight * per_weight, less at_target for the
  /// target.
  struct Gradient {
    float per_exponential, per_weight, at_target;
  };

  /// `exponentials` is the sum of the row's, which turns each into a probability.
  MANTISSA_PORTABLE Gradient gradient(float row_gradient, float total_share, float exponentials) const {
    return {row_gradient * total_share / exponentials, row_gradient * of_each, row_gradient * of_target};
  }
};

}  // namespace mantissa::ops
