#pragma once

#include <cstdint>

#include "mantissa/core/portable.h"

namespace mantissa::ops {

/// How many places of [begin, end) pass `precedes`, which holds up to some place and not after it.
template <class Precedes>
MANTISSA_PORTABLE int64_t count_preceding(int64_t begin, int64_t end, Precedes precedes) {
  int64_t low = begin;
  while (low < end) {
    const int64_t middle = low + (end - low) / 2;
    if (precedes(middle)) {
      low = middle + 1;
    } else {
      end = middle;
    }
  }
  return low - begin;
}

}  // namespace mantissa::ops
