#pragma once

/// Marks arithmetic that is written once for every back end. It is always inlined, so a copy compiled for a
/// wide instruction set can never be linked into code that must run without it.
#ifdef __CUDACC__
#define MANTISSA_PORTABLE __host__ __device__ __forceinline__
#else
#define MANTISSA_PORTABLE [[gnu::always_inline]] inline
#endif

namespace mantissa {

/// std::bit_cast, under the guarantee above.
template <class To, class From>
MANTISSA_PORTABLE To bits_as(From value) {
  return __builtin_bit_cast(To, value);
}

}  // namespace mantissa
