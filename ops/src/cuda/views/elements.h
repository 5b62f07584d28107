#pragma once

#include "cuda/launch/word.h"
#include "cuda/views/divisor.h"

#include "mantissa/core/dims.h"

// A view shows a kernel a tensor as one long row of packs, in an axis order that the host chose. It has a
// `width`, an `Index`, read(i) and write(i, pack), and its `data` is null for an absent tensor. A kernel is
// written once, for any view, and the host picks the fastest that fits: see views/choice.h.

namespace mantissa::ops::cuda {

template <class T>
MANTISSA_OUT_OF_LINE T load(const void* data, DType dtype, int64_t offset) {
  return visit_dtype(
      dtype, [&]<class Stored>(Stored) { return convert<T>(static_cast<const Stored*>(data)[offset]); });
}

template <class T>
MANTISSA_OUT_OF_LINE void store(void* data, DType dtype, int64_t offset, T value) {
  visit_dtype(dtype,
              [&]<class Stored>(Stored) { static_cast<Stored*>(data)[offset] = convert<Stored>(value); });
}

/// The view that fits every tensor. Each element pays for a switch on the dtype and for divisions in 64 bits,
/// which is several times what its memory traffic costs.
struct Elements {
  static constexpr int width = 1;
  using Index = int64_t;

  void* data = nullptr;
  Word<DType> dtype;
  Strided<Index, max_rank - 1> layout;

  template <class T = float>
  MANTISSA_OUT_OF_LINE T get(Index i) const {
    return load<T>(data, dtype, layout.offset(i));
  }
  template <class T>
  MANTISSA_OUT_OF_LINE void set(Index i, T value) const {
    store(data, dtype, layout.offset(i), value);
  }

  template <class T = float>
  MANTISSA_PORTABLE Pack<1, T> read(Index i) const {
    return {get<T>(i)};
  }
  template <class T>
  MANTISSA_PORTABLE void write(Index i, Pack<1, T> pack) const {
    set(i, pack[0]);
  }
};

}  // namespace mantissa::ops::cuda
