#pragma once

#include <cmath>

#include "mantissa/core/error.h"
#include "mantissa/train/task.h"

namespace mantissa::train {

/// The argmax of NaN logits is still a class, and would sometimes count as correct.
inline Metrics nan_unless_loss_is_finite(Metrics metrics) {
  if (std::isfinite(metrics.at("test_loss"))) return metrics;
  for (auto& [name, value] : metrics) value = NAN;
  return metrics;
}

inline Metrics require_finite_loss(Metrics metrics) {
  if (std::isnan(metrics.at("test_loss")))
    throw DivergenceError("the model's output on the test set is not finite");
  return metrics;
}

}  // namespace mantissa::train
