#pragma once

#include "cuda/launch.h"
#include "cuda/word.h"

#include "mantissa/core/dims.h"
#include "mantissa/core/dtype.h"

// A kernel is a plain struct, in one of two forms. Neither sees a thread or a block, so each is right for any
// launch geometry:
//
//   void operator()(int64_t i)                    for each i, in any order
//   void operator()(const Team& team, int64_t i)  the same, where a team of threads shares the loops inside
//
// A team has reduce(begin, end, identity, load, combine), whose result every member gets, for_each(begin,
// end, body), once(body) and add_once(counter, amount), which is atomic. Memory is written only through
// those, and a team never reads what it has written.

#ifdef __CUDA_ARCH__
#define MANTISSA_UNROLL _Pragma("unroll")
#else
#define MANTISSA_UNROLL
#endif

namespace mantissa::ops::cuda {

struct Plus {
  template <class T>
  MANTISSA_PORTABLE T operator()(T a, T b) const {
    return a + b;
  }
};

template <class T>
MANTISSA_PORTABLE T load(const void* data, DType dtype, int64_t offset) {
  return visit_dtype(
      dtype, [&]<class Stored>(Stored) { return convert<T>(static_cast<const Stored*>(data)[offset]); });
}

template <class T>
MANTISSA_PORTABLE void store(void* data, DType dtype, int64_t offset, T value) {
  visit_dtype(dtype,
              [&]<class Stored>(Stored) { static_cast<Stored*>(data)[offset] = convert<Stored>(value); });
}

/// A tensor as one long row, in an axis order that the host chose. Dtypes, strides and broadcasting are dealt
/// with here. All threads take the same branches, so they cost little beside the memory traffic.
struct Elements {
  void* data = nullptr;  ///< Null for an absent tensor.
  Word<DType> dtype;
  int64_t outermost_stride = 0;
  int64_t inner_axes = 0;         ///< None for a tensor that is packed in that order.
  int64_t sizes[max_rank - 1]{};  ///< Innermost first.
  int64_t strides[max_rank - 1]{};

  MANTISSA_PORTABLE int64_t offset(int64_t index) const {
    int64_t total = 0;
    // Unrolled, as each thread would make its own copy of an array with a variable index.
    MANTISSA_UNROLL
    for (int axis = 0; axis < max_rank - 1; ++axis) {
      if (axis >= inner_axes) break;
      const int64_t outer = index / sizes[axis];
      total += (index - outer * sizes[axis]) * strides[axis];
      index = outer;
    }
    return total + index * outermost_stride;
  }

  template <class T = float>
  MANTISSA_PORTABLE T get(int64_t index) const {
    return load<T>(data, dtype, offset(index));
  }
  template <class T>
  MANTISSA_PORTABLE void set(int64_t index, T value) const {
    store(data, dtype, offset(index), value);
  }
};

}  // namespace mantissa::ops::cuda
