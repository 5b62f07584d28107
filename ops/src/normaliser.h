#pragma once

#include "mantissa/ops/float_math.h"

namespace mantissa::ops {

/// softmax(x) = e^(x - max) / total. Taking the maximum off first keeps every exponential at most 1.
struct Normaliser {
  float max;
  float total;

  MANTISSA_PORTABLE float log_probability(float score) const { return (score - max) - math::log(total); }
};

}  // namespace mantissa::ops
