#pragma once

#include "cuda/views/packs.h"

namespace mantissa::ops::cuda {

template <class T, int Width>
MANTISSA_OUT_OF_LINE Pack<Width> read_part(Packs<T, Width> view, int32_t i, int first, int end,
                                           float filler) {
  return Pack<Width>::of([&](int lane) {
    return lane >= first && lane < end ? convert<float>(static_cast<const T*>(view.data)[i * Width + lane])
                                       : filler;
  });
}

template <class T, int Width>
MANTISSA_OUT_OF_LINE void write_part(Packs<T, Width> view, int32_t i, int first, int end, Pack<Width> pack) {
  MANTISSA_UNROLL
  for (int lane = 0; lane < Width; ++lane) {
    if (lane >= first && lane < end) static_cast<T*>(view.data)[i * Width + lane] = convert<T>(pack[lane]);
  }
}

/// One row of typed packs, or of Elements. It may begin and end inside a pack, as a row of 50,257 logits
/// does.
template <class View>
struct Row {
  static constexpr int width = View::width;
  static constexpr bool may_be_ragged = width > 1;
  using Index = typename View::Index;

  Index start, length;  ///< In elements.

  MANTISSA_PORTABLE Index first_pack() const { return pack_of(start); }
  MANTISSA_PORTABLE Index end_pack() const { return pack_of(start + length - 1) + 1; }
  /// Of a pack's first lane. It is negative if that belongs to the row before.
  MANTISSA_PORTABLE Index column_of(Index i) const { return i * width - start; }

  /// Lanes outside the row are `filler`.
  MANTISSA_PORTABLE Pack<width> read(const View& view, Index i, float filler) const {
    if constexpr (may_be_ragged) {
      if (is_edge(i)) return read_part(view, i, -column_of(i), length - column_of(i), filler);
    }
    return view.read(i);
  }

  MANTISSA_PORTABLE float element(const View& view, Index column) const {
    if constexpr (may_be_ragged) {
      return convert<float>(static_cast<const typename View::Element*>(view.data)[start + column]);
    } else {
      return view.get(start + column);
    }
  }

  MANTISSA_PORTABLE void write(const View& view, Index i, const Pack<width>& pack) const {
    if constexpr (may_be_ragged) {
      if (is_edge(i)) return write_part(view, i, -column_of(i), length - column_of(i), pack);
    }
    view.write(i, pack);
  }

  /// Zeroes the lanes outside the row.
  MANTISSA_PORTABLE Pack<width> trimmed(Index i, const Pack<width>& pack) const {
    if (!may_be_ragged || !is_edge(i)) return pack;
    const int first = -column_of(i), end = length - column_of(i);
    return Pack<width>::of([&](int lane) { return lane >= first && lane < end ? pack[lane] : 0; });
  }

 private:
  MANTISSA_PORTABLE static Index pack_of(std::make_unsigned_t<Index> element) {
    return static_cast<Index>(element / width);
  }
  /// A negative column wraps around, so one comparison finds both ends.
  MANTISSA_PORTABLE bool is_edge(Index i) const {
    return static_cast<uint32_t>(column_of(i)) > static_cast<uint32_t>(length - width);
  }
};

}  // namespace mantissa::ops::cuda
