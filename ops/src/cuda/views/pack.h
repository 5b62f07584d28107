#pragma once

#include <cstdint>

#include "mantissa/core/dtype.h"

#ifdef __CUDACC__
/// For what is long and seldom on a fast path. One copy of it also keeps the compiler's work small.
#define MANTISSA_OUT_OF_LINE __host__ __device__ __noinline__ inline
#else
#define MANTISSA_OUT_OF_LINE [[gnu::noinline]] inline
#endif

#ifdef __CUDA_ARCH__
#define MANTISSA_UNROLL _Pragma("unroll")
#define MANTISSA_ROLLED _Pragma("unroll 1")
#else
#define MANTISSA_UNROLL
#define MANTISSA_ROLLED
#endif

namespace mantissa::ops::cuda {

/// Neighbouring elements in one thread's registers.
template <int Width, class T = float>
struct Pack {
  T lanes[Width];

  /// Lane i is `value_of(i)`.
  template <class ValueOf>
  MANTISSA_PORTABLE static Pack of(ValueOf value_of) {
    Pack pack;
    MANTISSA_UNROLL
    for (int lane = 0; lane < Width; ++lane) pack.lanes[lane] = value_of(lane);
    return pack;
  }

  MANTISSA_PORTABLE static Pack filled(T value) {
    return of([&](int) { return value; });
  }

  MANTISSA_PORTABLE T operator[](int lane) const { return lanes[lane]; }

  MANTISSA_PORTABLE Pack operator+(const Pack& other) const {
    return of([&](int lane) { return lanes[lane] + other[lane]; });
  }

  template <class Combine>
  MANTISSA_PORTABLE T fold(Combine combine) const {
    T value = lanes[0];
    MANTISSA_UNROLL
    for (int lane = 1; lane < Width; ++lane) value = combine(value, lanes[lane]);
    return value;
  }
};

struct Plus {
  template <class T>
  MANTISSA_PORTABLE T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

struct Larger {
  template <class T>
  MANTISSA_PORTABLE T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

/// The bits of each lane's magnitude. They are in the order of the magnitudes, with NaN above all.
template <int Width>
MANTISSA_PORTABLE Pack<Width, uint32_t> magnitudes(const Pack<Width>& pack) {
  return Pack<Width, uint32_t>::of([&](int lane) { return bits_as<uint32_t>(pack[lane]) & 0x7FFFFFFFU; });
}

}  // namespace mantissa::ops::cuda
