#pragma once

#include <cmath>
#include <numbers>

#include "mantissa/core/philox.h"

namespace mantissa::ops {

enum class Distribution : uint8_t { uniform, normal, integers };

/// Box and Muller's transform. 1 - u is never zero.
MANTISSA_PORTABLE float normal_from(const RandomBlock& block) {
  const float radius = sqrtf(-2 * logf(1 - unit_interval(block.words[0])));
  return radius * cosf(2 * std::numbers::pi_v<float> * unit_interval(block.words[1]));
}

}  // namespace mantissa::ops
