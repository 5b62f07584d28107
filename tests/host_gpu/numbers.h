#pragma once

#include <cmath>

#include "mantissa/core/dtype.h"

namespace host_gpu {

using mantissa::DType;

/// An array in device memory, whose element type is known only at run time.
struct Numbers {
  void* data;
  DType dtype;

  Numbers(const void* address, DType type) : data(const_cast<void*>(address)), dtype(type) {}

  double operator[](int64_t i) const {
    return visit_dtype(dtype,
                       [&]<class T>(T) { return mantissa::convert<double>(static_cast<const T*>(data)[i]); });
  }
  void set(int64_t i, double value) const {
    visit_dtype(dtype, [&]<class T>(T) { static_cast<T*>(data)[i] = mantissa::convert<T>(value); });
  }
  bool is_aligned(int64_t bytes) const { return reinterpret_cast<uintptr_t>(data) % bytes == 0; }
};

/// To 11 significant bits if `tf32`.
inline double as_factor(double value, bool tf32) {
  if (!tf32 || !std::isfinite(value)) return value;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::round(std::ldexp(fraction, 11)), exponent - 11);
}

}  // namespace host_gpu
