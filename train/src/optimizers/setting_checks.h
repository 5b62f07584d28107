#pragma once

#include "mantissa/core/error.h"
#include "mantissa/ops/float_math.h"

namespace mantissa::train {

inline void check_not_negative(std::string_view what, double value) {
  if (!(value >= 0 && value <= ops::math::largest_finite))
    throw InputError("the ", what, " must be finite and not negative, but is ", value);
}

inline void check_below_one(std::string_view what, double value) {
  if (!(value >= 0 && value < 1)) throw InputError(what, " must be at least 0 and below 1, but is ", value);
}

inline void check_epsilon(std::string_view what, double value) {
  if (!(value >= ops::math::smallest_normal))
    throw InputError(what, " must be positive, or a zero gradient would give NaN, but is ", value);
}

}  // namespace mantissa::train
