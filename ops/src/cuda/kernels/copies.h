#pragma once

#include "cuda/launch/launch.h"
#include "cuda/views/packs.h"

// Copies that convert nothing. Bits is the unsigned integer of an element's size.

namespace mantissa::ops::cuda {

/// The 16 bytes whose lane i is `bits_of(i)`.
template <class Bits, class BitsOf>
MANTISSA_PORTABLE Stored<access_bytes> stored_bits(BitsOf bits_of) {
  constexpr int lanes_in_word = 4 / sizeof(Bits);
  Stored<access_bytes> stored{};
  MANTISSA_UNROLL
  for (int lane = 0; lane < Packs<Bits>::width; ++lane)
    stored.words[lane / lanes_in_word] |= uint32_t{bits_of(lane)}
                                          << (lane % lanes_in_word * 8 * sizeof(Bits));
  return stored;
}

/// Transposes each matrix of a packed stack. A thread turns one square, whose rows are packs, in its
/// registers. A warp's squares lie eight wide and four high, so it reads runs of 128 bytes and writes runs
/// of 64.
template <class Bits>
struct Transpose {
  using Index = int32_t;
  static constexpr int side = Packs<Bits>::width;
  static constexpr int patch_width = 8, patch_height = 4;

  Packs<Bits> source, result;
  Word<Index> rows, columns;  ///< Of one source matrix, in squares.
  Divisor<Index> patch_rows, patch_columns;

  MANTISSA_PORTABLE void operator()(Index i) const {
    const auto [band, patch_column] = patch_columns.divide(i / (patch_width * patch_height));
    const Division<Index> place = patch_rows.divide(band);
    const Index matrix = place.quotient;
    const Index row = place.remainder * patch_height + i / patch_width % patch_height;
    const Index column = patch_column * patch_width + i % patch_width;
    if (row >= rows || column >= columns) return;

    using Memory = typename Packs<Bits>::Memory;
    const auto square = Pack<side, Memory>::of(
        [&](int line) { return source[((matrix * rows + row) * side + line) * columns + column]; });
    MANTISSA_UNROLL
    for (int line = 0; line < side; ++line) {
      result[((matrix * columns + column) * side + line) * rows + row] = stored_bits<Bits>([&](int lane) {
        return static_cast<Bits>(square.lanes[lane].words[line * sizeof(Bits) / 4] >>
                                 (line * sizeof(Bits) % 4 * 8));
      });
    }
  }
};

/// Copies into a packed array of four axes that may be larger along any of them, with zeros in the rest. Its
/// rows are whole packs, and as the source's are not, those are read one element at a time.
template <class Bits>
struct Pad {
  using Index = int32_t;

  const Bits* source;
  Packs<Bits> result;
  // Innermost first. The result's innermost size counts packs.
  Index source_sizes[4], source_strides[4];
  Divisor<Index> result_sizes[3];

  MANTISSA_PORTABLE void operator()(Index i) const {
    auto [rest, pack] = result_sizes[0].divide(i);
    const Index first = pack * Packs<Bits>::width;
    Index count = source_sizes[0] - first;
    int64_t offset = int64_t{first} * source_strides[0];
    MANTISSA_UNROLL
    for (int axis = 1; axis < 4; ++axis) {
      const Division<Index> parts = axis < 3 ? result_sizes[axis].divide(rest) : Division<Index>{0, rest};
      if (parts.remainder >= source_sizes[axis]) count = 0;
      offset += int64_t{parts.remainder} * source_strides[axis];
      rest = parts.quotient;
    }
    result[i] = stored_bits<Bits>(
        [&](int lane) { return lane < count ? source[offset + lane * source_strides[0]] : Bits{0}; });
  }
};

/// The reverse, for a matrix: it packs rows that have gaps between them, and are at least one pack long.
template <class Bits>
struct Crop {
  using Index = int32_t;

  const Bits* source;
  Packs<Bits> result;
  Divisor<Index> length;
  Word<Index> gap;

  MANTISSA_PORTABLE void operator()(Index i) const {
    const Index first = i * Packs<Bits>::width;
    const Division<Index> place = length.divide(first);
    const Bits* const start = source + first + place.quotient * gap;
    const Index in_row = length.value - place.remainder;
    result[i] = stored_bits<Bits>([&](int lane) { return (lane < in_row ? start : start + gap)[lane]; });
  }
};

MANTISSA_LAUNCHES(Threads<Transpose<uint8_t>>)
MANTISSA_LAUNCHES(Threads<Transpose<uint16_t>>)
MANTISSA_LAUNCHES(Threads<Transpose<uint32_t>>)
MANTISSA_LAUNCHES(Threads<Pad<uint8_t>>)
MANTISSA_LAUNCHES(Threads<Pad<uint16_t>>)
MANTISSA_LAUNCHES(Threads<Pad<uint32_t>>)
MANTISSA_LAUNCHES(Threads<Crop<uint8_t>>)
MANTISSA_LAUNCHES(Threads<Crop<uint16_t>>)
MANTISSA_LAUNCHES(Threads<Crop<uint32_t>>)

}  // namespace mantissa::ops::cuda
