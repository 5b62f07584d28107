#include <utility>

#include "variant.h"

namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT {
namespace {

/// e^x for x <= 0, with the steps of math::exp(). Weights under e^-64 change no sum and become zero, because
/// their products would be subnormal, and slow.
MANTISSA_PORTABLE Vector odds_of(Vector x) {
  constexpr float rounder = 0x1.8p23F;
  const Ints<lanes> is_negligible = x < -64.0F;
  x = is_negligible ? Vector{} : x;
  const Vector shifted = x * 1.44269504F + rounder, n = shifted - rounder;
  const Vector r = (x - n * math::ln2_head) - n * math::ln2_tail;
  const Vector tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const Vector series = 1.0F + r * (1.0F + r * (0.5F + r * (1.0F / 6 + r * tail)));
  using Bits = VectorOf<uint32_t, lanes>::Type;
  const auto power = __builtin_bit_cast(Vector, (__builtin_bit_cast(Bits, shifted) + 127) << 23);
  return is_negligible ? Vector{} : series * power;
}

MANTISSA_PORTABLE Vector larger_lanes(Vector a, Vector b) { return a > b ? a : b; }

/// Zero stands in for the maximum of a query that has seen no key.
MANTISSA_PORTABLE Vector shift_for(Vector max) { return max == -math::infinity ? Vector{} : max; }

void hide_later_keys(const ScoreTile& tile, int64_t offset) {
  Ints<lanes> places;
  for (int i = 0; i < lanes; ++i) places[i] = i;
  for (int64_t key = larger(offset + 1, 0); key < tile.keys; ++key) {
    float* row = tile.scores + key * tile.queries;
    for (int64_t query = 0; query < key - offset; query += lanes)
      store(row + query, places < static_cast<int32_t>(key - offset - query) ? Vector{} - math::infinity
                                                                             : load(row + query));
  }
}

/// Alternates the lanes of `a` and `b`, from lane `First` of each on.
template <int First, int... Lane>
MANTISSA_PORTABLE Vector interleave(Vector a, Vector b, std::integer_sequence<int, Lane...> /*all*/) {
  return shuffle<lanes, (First + Lane / 2 + Lane % 2 * lanes)...>(a, b);
}

void transpose_scaled(const float* source, int64_t rows, int64_t columns, int64_t source_row,
                      const float* factors, float* result, int64_t result_row) {
  constexpr auto all = std::make_integer_sequence<int, lanes>();
  for (int64_t row = 0; row < rows; row += lanes) {
    for (int64_t column = 0; column < columns; column += lanes) {
      const Vector factor = factors != nullptr ? load(factors + column) : Vector{} + 1.0F;
      Vector block[lanes], mixed[lanes];
#pragma GCC unroll 16
      for (int64_t i = 0; i < lanes; ++i) block[i] = load(source + (row + i) * source_row + column) * factor;
        // Each round moves one bit of the row's number into the lane's, and one back.
#pragma GCC unroll 4
      for (int round = 1; round < lanes; round *= 2) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < lanes / 2; ++i) {
          mixed[2 * i] = interleave<0>(block[i], block[i + lanes / 2], all);
          mixed[2 * i + 1] = interleave<lanes / 2>(block[i], block[i + lanes / 2], all);
        }
#pragma GCC unroll 16
        for (int i = 0; i < lanes; ++i) block[i] = mixed[i];
      }
#pragma GCC unroll 16
      for (int64_t i = 0; i < lanes; ++i) store(result + (column + i) * result_row + row, block[i]);
    }
  }
}

void weigh_scores(const ScoreTile& given, float* sums, int64_t sum_rows) {
  const ScoreTile tile = given;
  for (int64_t query = 0; query < tile.queries; query += lanes) {
    float* scores = tile.scores + query;
    const Vector old_max = load(tile.maxima + query);
    // Two chains, as one would wait for each comparison.
    Vector max = old_max, other = old_max;
    for (int64_t key = 0; 2 * key < tile.keys; ++key) {
      max = larger_lanes(load(scores + key * tile.queries), max);
      other = larger_lanes(load(scores + (tile.keys - 1 - key) * tile.queries), other);
    }
    max = larger_lanes(other, max);
    const Vector shift = shift_for(max), decay = odds_of(old_max - shift);
    Vector total{};
    for (int64_t key = 0; key < tile.keys; ++key) {
      const Vector odds = odds_of(load(scores + key * tile.queries) - shift);
      total += odds;
      store(scores + key * tile.queries, odds);
    }
    store(tile.maxima + query, max);
    store(tile.totals + query, load(tile.totals + query) * decay + total);
    for (float* sum = sums + query; sum < sums + sum_rows * tile.queries; sum += tile.queries)
      store(sum, load(sum) * decay);
  }
}

void differentiate_scores(const ScoreTile& given, const float* centres, float* grads) {
  const ScoreTile tile = given;
  for (int64_t query = 0; query < tile.queries; query += lanes) {
    const Vector shift = shift_for(load(tile.maxima + query)), total = load(tile.totals + query);
    const Vector inverse = total == 0.0F ? Vector{} : 1.0F / total;
    const int64_t end = tile.keys * tile.queries;
    const auto weight_at = [&](int64_t i) { return odds_of(load(tile.scores + i) - shift) * inverse; };
    Vector centre = centres != nullptr ? load(centres + query) : Vector{};
    for (int64_t i = query; centres == nullptr && i < end; i += tile.queries) {
      store(tile.scores + i, weight_at(i));
      centre += load(tile.scores + i) * load(grads + i);
    }
    for (int64_t i = query; i < end; i += tile.queries) {
      const Vector weight = centres != nullptr ? weight_at(i) : load(tile.scores + i);
      store(tile.scores + i, weight);
      store(grads + i, weight * (load(grads + i) - centre));
    }
  }
}

void rotate(const float* x, const float* cos, const float* sin, float sense, float* result, int64_t pairs) {
#pragma omp simd
  for (int64_t i = 0; i < pairs; ++i) {
    const float first = x[i], second = x[pairs + i], sine = sense * sin[i];
    result[i] = first * cos[i] - second * sine;
    result[pairs + i] = second * cos[i] + first * sine;
  }
}

}  // namespace

void add_attention_kernels(SimdKernels& table) {
  table.hide_later_keys = hide_later_keys;
  table.transpose_scaled = transpose_scaled;
  table.weigh_scores = weigh_scores;
  table.differentiate_scores = differentiate_scores;
  table.rotate = rotate;
}

}  // namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT
