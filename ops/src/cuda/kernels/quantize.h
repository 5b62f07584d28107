#pragma once

#include <cuda_fp8.h>

#include "cuda/kernels/random_bits.h"
#include "cuda/launch/launch.h"
#include "cuda/views/packs.h"

namespace mantissa::ops::cuda {

/// Gives its launcher packs to measure. A thread reads several, so that enough loads are in flight.
template <class View>
struct MeasureAmax {
  static constexpr int packs_in_thread = 4;
  using Index = typename View::Index;

  View input;
  Word<Index> packs, threads;

  MANTISSA_PORTABLE Pack<packs_in_thread> operator()(Index i) const {
    return Pack<packs_in_thread>::of([&](int turn) {
      const Index at = i + turn * threads;
      return bits_as<float>(magnitudes(input.read(at < packs ? at : i)).fold(Larger()));
    });
  }
};

/// A BlockGrid whose places are packs. A pack lies within one block, or with `lanes_differ` across as many
/// blocks as it has lanes.
template <class Index>
struct PackBlocks {
  Divisor<Index> rows, middle, columns, inner;
  Divisor<Index> block_rows, block_columns, row_blocks, column_blocks;
  Word<bool> lanes_differ;

  MANTISSA_PORTABLE Index block_of(Index i) const {
    const auto [line_place, in] = inner.divide(i);
    const auto [line, column] = columns.divide(line_place);
    const auto [band, between] = middle.divide(line);
    const auto [outer, row] = rows.divide(band);
    const Index block_line =
        (outer * row_blocks.value + block_rows.divide(row).quotient) * middle.value + between;
    return (block_line * column_blocks.value + block_columns.divide(column).quotient) * inner.value + in;
  }

  /// A function from a member of the block to its place, which is negative where a block at an edge lacks it.
  MANTISSA_PORTABLE auto members_of(Index block) const {
    const Division<Index> inside = inner.divide(block), across = column_blocks.divide(inside.quotient),
                          between = middle.divide(across.quotient),
                          down = row_blocks.divide(between.quotient);
    return [=, this](Index member) -> Index {
      const Division<Index> place = block_columns.divide(member);
      const Index row = down.remainder * block_rows.value + place.quotient;
      const Index column = across.remainder * block_columns.value + place.remainder;
      if (row >= rows.value || column >= columns.value) return -1;
      const Index line = (down.quotient * rows.value + row) * middle.value + between.remainder;
      return (line * columns.value + column) * inner.value + inside.remainder;
    };
  }
};

template <class View>
struct BlockAmax {
  using Index = typename View::Index;
  using Bits = Pack<View::width, uint32_t>;

  View input;
  PackBlocks<Index> blocks;
  float* result;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, Index block) const {
    const auto place_of = blocks.members_of(block);
    const Bits largest = team.reduce(
        0, blocks.block_rows.value * blocks.block_columns.value, Bits{},
        [&](Index member) {
          const Index place = place_of(member);
          return place < 0 ? Bits{} : magnitudes(input.read(place));
        },
        [](const Bits& a, const Bits& b) {
          return Bits::of([&](int lane) { return Larger()(a[lane], b[lane]); });
        });
    team.once([&] {
      if (blocks.lanes_differ) {
        FloatsBeside<View>{result}.write(block, bits_as<Pack<View::width>>(largest));
      } else {
        result[block] = bits_as<float>(largest.fold(Larger()));
      }
    });
  }
};

/// What all the kernels that round share. What is not wanted is null. A team takes one chunk of the packs.
template <class Index>
struct RoundingPass {
  static constexpr int chunk = 1024;

  Word<Index> packs;
  const RoundingRule* staged_rule;
  const float* amax;
  float* scale_apart;
  int64_t* saturations;

  /// `round(rule, scale, pack)` gives how many values saturated. The scale is the whole tensor's.
  template <class Team, class Round>
  MANTISSA_PORTABLE void run(const Team& team, Index i, Round round) const {
    const RoundingRule rule = *staged_rule;
    Scale whole = amax != nullptr ? rule.scale(*amax) : Scale();
    if (scale_apart != nullptr) {
      if (i == 0) team.once([&] { *scale_apart = whole.inverse; });
      whole.inverse = 1;
    }
    const Index end = packs - i * chunk > chunk ? (i + 1) * chunk : Index{packs};
    const int saturated = team.reduce(
        i * chunk, end, 0, [&](Index at) { return round(rule, whole, at); }, Plus());
    if (saturations != nullptr && saturated > 0) team.add_once(*saturations, saturated);
  }
};

/// Rounds to any format, in software.
template <class View, class ResultView = View>
struct RoundToFormat {
  static constexpr bool takes_only_blocks = true;
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  RoundingPass<Index> pass;
  View input;
  ResultView result;
  PackBlocks<Index> blocks;
  float* block_amax;

  MANTISSA_PORTABLE Pack<View::width, Scale> scales_of(Index at, const ScaleRule& rule, Scale whole) const {
    using Scales = Pack<View::width, Scale>;
    if (block_amax == nullptr) return Scales::filled({whole.multiplier});
    const Index block = blocks.block_of(at);
    if (!blocks.lanes_differ) return Scales::filled(rule.of_block(block_amax[block], whole.multiplier));
    const Values amax = FloatsBeside<View>{block_amax}.read(block);
    return Scales::of([&](int lane) { return rule.of_block(amax[lane], whole.multiplier); });
  }

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, Index i) const {
    pass.run(team, i, [&](const RoundingRule& rule, Scale whole, Index at) {
      const Values x = input.read(at);
      const auto scales = scales_of(at, rule.scale, whole);
      const bool is_random = rule.mode == Rounding::stochastic;
      const auto bits =
          is_random ? random_bits<View::width>(rule.sequence, at) : Pack<View::width, uint32_t>{};
      using Rounded = Pack<View::width, FormatGrid::Rounded>;
      const auto round_lanes = [&](Rounding mode) {
        return Rounded::of(
            [&](int lane) { return rule.grid.round(mode, x[lane], scales[lane].multiplier, bits[lane]); });
      };
      // The fast views are given only the two modes that training uses.
      const Rounded rounded = View::width == 1 ? round_lanes(rule.mode)
                              : is_random      ? round_lanes(Rounding::stochastic)
                                               : round_lanes(Rounding::nearest_even);
      result.write(at, Values::of([&](int lane) {
                     return rounded[lane].value * (scales[lane].inverse * whole.inverse);
                   }));
      return Pack<View::width, int>::of([&](int lane) { return rounded[lane].saturations; }).fold(Plus());
    });
  }
};

/// Rounds to nearest even in an 8-bit format, saturating, with the hardware's conversion.
template <class T, class Float8>
struct RoundToFloat8 {
  static constexpr bool takes_only_blocks = true;
  using Index = int32_t;
  using View = Packs<T, access_bytes>;
  using Values = Pack<View::width>;
  static constexpr bool is_e4m3 = std::is_same_v<Float8, Float8E4M3>;

  RoundingPass<Index> pass;
  View input;
  Packs<Float8> result;

  /// The conversion would hide an infinity, and says nothing of saturations. So it is left what is in range.
  MANTISSA_OUT_OF_LINE static int round_in_software(View input, Packs<Float8> result, const FormatGrid* grid,
                                                    float multiplier, Index at) {
    int saturated = 0;
    MANTISSA_ROLLED
    for (Index i = at * View::width; i < (at + 1) * View::width; ++i) {
      const auto rounded = grid->round<Rounding::nearest_even>(
          convert<float>(static_cast<const T*>(input.data)[i]), multiplier, 0);
      static_cast<Float8*>(result.data)[i] = convert<Float8>(rounded.value);
      saturated += rounded.saturations;
    }
    return saturated;
  }

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, Index i) const {
    // Halfway to the value after the largest.
    constexpr float limit = is_e4m3 ? 464 : 61440;
    pass.run(team, i, [&](const RoundingRule& /*rule*/, Scale whole, Index at) {
      const Values x = input.read(at);
      const auto y = Values::of([&](int lane) { return x[lane] * whole.multiplier; });
      if (magnitudes(y).fold(Larger()) >= bits_as<uint32_t>(limit))
        return round_in_software(input, result, &pass.staged_rule->grid, whole.multiplier, at);
      const auto pair = [&](int lane) -> uint32_t {
        return __nv_cvt_float2_to_fp8x2({y[lane], y[lane + 1]}, __NV_SATFINITE,
                                        is_e4m3 ? __NV_E4M3 : __NV_E5M2);
      };
      result[at] = {{pair(0) | pair(2) << 16, pair(4) | pair(6) << 16, pair(8) | pair(10) << 16,
                     pair(12) | pair(14) << 16}};
      return 0;
    });
  }
};

MANTISSA_LAUNCHES_UNMIXED(Threads, MeasureAmax)
MANTISSA_LAUNCHES(Teams<BlockAmax<MixedPacks>>)
MANTISSA_LAUNCHES(Teams<BlockAmax<Elements>>)
MANTISSA_LAUNCHES(Teams<RoundToFormat<MixedPacks>>)
MANTISSA_LAUNCHES(Teams<RoundToFormat<Elements>>)
MANTISSA_LAUNCHES(Teams<RoundToFormat<MixedPacks, Packs<Float8E4M3, 8>>>)
MANTISSA_LAUNCHES(Teams<RoundToFloat8<float, Float8E4M3>>)
MANTISSA_LAUNCHES(Teams<RoundToFloat8<Float16, Float8E4M3>>)
MANTISSA_LAUNCHES(Teams<RoundToFloat8<BFloat16, Float8E4M3>>)
MANTISSA_LAUNCHES(Teams<RoundToFormat<MixedPacks, Packs<Float8E5M2, 8>>>)
MANTISSA_LAUNCHES(Teams<RoundToFloat8<float, Float8E5M2>>)
MANTISSA_LAUNCHES(Teams<RoundToFloat8<Float16, Float8E5M2>>)
MANTISSA_LAUNCHES(Teams<RoundToFloat8<BFloat16, Float8E5M2>>)

}  // namespace mantissa::ops::cuda
