#pragma once

#include <cmath>

#include "mantissa/core/error.h"
#include "mantissa/train/task.h"

namespace mantissa::train {

/// Puts `prefix` before each name. All are NaN unless "loss" is finite, as the argmax of NaN logits is still
/// a class, and would sometimes count as correct.
inline Metrics named_metrics(const std::string& prefix, const Metrics& metrics) {
  Metrics named;
  for (const auto& [name, value] : metrics)
    named[prefix + name] = std::isfinite(metrics.at("loss")) ? value : NAN;
  return named;
}

inline Metrics require_finite_loss(Metrics metrics) {
  if (std::isnan(metrics.at("test_loss")))
    throw DivergenceError("the model's output on the test set is not finite");
  return metrics;
}

}  // namespace mantissa::train
