#pragma once

#include <cstdint>

#include "mantissa/core/portable.h"

namespace mantissa::ops::cpu {

/// The loop around a formula of one, two or three operands.
template <auto Function, class T>
MANTISSA_PORTABLE void apply_formula(int64_t count, T* result, const T* a, [[maybe_unused]] const T* b,
                                     [[maybe_unused]] const T* c) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (requires { Function(T{}); }) {
      result[i] = Function(a[i]);
    } else if constexpr (requires { Function(T{}, T{}); }) {
      result[i] = Function(a[i], b[i]);
    } else {
      result[i] = Function(a[i], b[i], c[i]);
    }
  }
}

}  // namespace mantissa::ops::cpu
