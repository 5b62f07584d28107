#pragma once

#include "cuda/views/pack.h"

#include "mantissa/core/gpu.h"

namespace mantissa::ops::cuda {

/// Where a kernel reports an index that is out of range, and what the host then throws.
struct BadIndexReport {
  mantissa::detail::IndexFault* fault;
  void (*raise)(const mantissa::detail::IndexFault&);

  /// Only the first bad position reports, so that no two write at once.
  template <class IsBad>
  MANTISSA_PORTABLE void file(int64_t position, int64_t index, int64_t bound, IsBad is_bad) const {
    MANTISSA_ROLLED
    for (int64_t earlier = position - 1; earlier >= 0; --earlier) {
      if (is_bad(earlier)) return;
    }
    if (fault->raise == nullptr) *fault = {raise, index, position, bound};
  }
};

/// Contiguous indices, which should all be below `bound`.
struct IndexList {
  const int64_t* values;
  int64_t bound;

  MANTISSA_PORTABLE bool is_bad(int64_t position) const {
    return values[position] < 0 || values[position] >= bound;
  }
  MANTISSA_PORTABLE void report(int64_t position, const BadIndexReport& to) const {
    to.file(position, values[position], bound, [&](int64_t other) { return is_bad(other); });
  }
};

inline BadIndexReport bad_index_report(void (*raise)(const mantissa::detail::IndexFault&)) {
  return {&mantissa::detail::gpu().properties().signals_on_device->fault, raise};
}

}  // namespace mantissa::ops::cuda
