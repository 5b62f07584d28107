#pragma once

#include <cmath>

#include "mantissa/ops/formulas.h"

// The arithmetic of a training step, written once for all back ends.

namespace mantissa::ops {

/// A moment that has decayed this far moves no weight, and would stay subnormal for ever, which is slow.
MANTISSA_PORTABLE float without_subnormal(float x) { return math::abs(x) < 0x1p-100F ? 0.0F : x; }

/// The norm of the true gradients. It is not finite if the loss is not, or if fp32 cannot hold it.
MANTISSA_PORTABLE float true_norm(double scaled_squares, float loss_scale, float loss) {
  if (!math::is_finite(loss)) return math::not_a_number;
  const double norm = ::sqrt(scaled_squares) / loss_scale;
  return norm > math::largest_finite ? math::infinity : static_cast<float>(norm);
}

MANTISSA_PORTABLE float next_rate_factor(const float* factors, int64_t count, int64_t& position,
                                         bool step_counts) {
  const float factor = factors[position < 0 ? 0 : (position < count ? position : count - 1)];
  if (step_counts) ++position;
  return factor;
}

using formula::gradient_factor;

/// PyTorch's SGD, without dampening.
struct SgdStep {
  float gradient_factor, rate, momentum, weight_decay;
  bool nesterov;

  MANTISSA_PORTABLE void operator()(float& weight, float scaled_gradient, float& velocity) const {
    const float gradient = scaled_gradient * gradient_factor + weight_decay * weight;
    velocity = without_subnormal(momentum * velocity + gradient);
    weight -= rate * (nesterov ? gradient + momentum * velocity : velocity);
  }
};

/// Adam with decoupled weight decay (Loshchilov and Hutter, 2019).
struct AdamWStep {
  float gradient_factor;
  float decay_factor;     ///< 1 - rate * weight decay
  float mean_gain;        ///< 1 - beta1
  float square_gain;      ///< 1 - beta2
  float step_size;        ///< rate / (1 - beta1^t)
  float root_correction;  ///< 1 / sqrt(1 - beta2^t)
  float epsilon;

  MANTISSA_PORTABLE void operator()(float& weight, float scaled_gradient, float& mean,
                                    float& mean_square) const {
    const float gradient = scaled_gradient * gradient_factor;
    mean = without_subnormal(mean + mean_gain * (gradient - mean));
    mean_square = without_subnormal(mean_square + square_gain * (gradient * gradient - mean_square));
    weight = weight * decay_factor - step_size * mean / (math::sqrt(mean_square) * root_correction + epsilon);
  }
};

struct FusedRule {
  /// As wide as the other members, so that equal rules have equal bytes.
  enum class Kind : int64_t { sgd, nesterov, adamw };

  Kind kind = Kind::sgd;
  double rate = 0;
  double weight_decay = 0;
  double momentum = 0;  ///< AdamW's beta1.
  double beta2 = 0;
  double epsilon = 0;

  MANTISSA_PORTABLE SgdStep sgd_step(float rate_factor, float gradient_factor) const {
    return {gradient_factor, static_cast<float>(rate * rate_factor), static_cast<float>(momentum),
            static_cast<float>(weight_decay), kind == Kind::nesterov};
  }

  /// `update` counts from 1.
  MANTISSA_PORTABLE AdamWStep adamw_step(float rate_factor, float gradient_factor, int64_t update) const {
    const auto t = static_cast<double>(update);
    return {.gradient_factor = gradient_factor,
            .decay_factor = static_cast<float>(1 - rate * rate_factor * weight_decay),
            .mean_gain = static_cast<float>(1 - momentum),
            .square_gain = static_cast<float>(1 - beta2),
            .step_size = static_cast<float>(rate * rate_factor / (1 - ::pow(momentum, t))),
            .root_correction = static_cast<float>(1 / ::sqrt(1 - ::pow(beta2, t))),
            .epsilon = static_cast<float>(epsilon)};
  }
};

/// The places in a loss scaler's tensor of counters.
struct ScalerCounter {
  static constexpr int clean_streak = 0;
  static constexpr int futile_streak = 1;  ///< Skips in a row that found the scale at its floor.
  static constexpr int skipped = 2;
  static constexpr int retried = 3;
  static constexpr int count = 4;
};

struct ScalerRule {
  float min_scale, max_scale, growth_factor, backoff_factor;
  int64_t growth_interval;

  MANTISSA_PORTABLE void operator()(bool finite, float& scale, int64_t* counters) const {
    if (finite) {
      counters[ScalerCounter::futile_streak] = 0;
      if (++counters[ScalerCounter::clean_streak] < growth_interval) return;
      scale = scale * growth_factor < max_scale ? scale * growth_factor : max_scale;
    } else {
      ++counters[ScalerCounter::skipped];
      if (scale <= min_scale) ++counters[ScalerCounter::futile_streak];
      scale = scale * backoff_factor > min_scale ? scale * backoff_factor : min_scale;
    }
    counters[ScalerCounter::clean_streak] = 0;
  }
};

}  // namespace mantissa::ops
