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

/// Zero stands in for the maximum of a query that has seen no key.
MANTISSA_PORTABLE Vector shift_for(Vector max) { return max == -math::infinity ? Vector{} : max; }

void weigh_scores(const ScoreTile& given, float* sums, int64_t sum_rows) {
  const ScoreTile tile = given;
  for (int64_t query = 0; query < tile.queries; query += lanes) {
    float* scores = tile.scores + query;
    const Vector old_max = load(tile.maxima + query);
    Vector max = old_max;
    for (int64_t key = 0; key < tile.keys; ++key) {
      const Vector score = load(scores + key * tile.queries);
      max = score > max ? score : max;
    }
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
    Vector centre{};
    for (int64_t i = query; i < end; i += tile.queries) {
      const Vector weight = odds_of(load(tile.scores + i) - shift) * inverse;
      store(tile.scores + i, weight);
      centre += weight * load(grads + i);
    }
    if (centres != nullptr) centre = load(centres + query);
    for (int64_t i = query; i < end; i += tile.queries)
      store(grads + i, load(tile.scores + i) * (load(grads + i) - centre));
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
  table.weigh_scores = weigh_scores;
  table.differentiate_scores = differentiate_scores;
  table.rotate = rotate;
}

}  // namespace mantissa::ops::cpu::MANTISSA_SIMD_VARIANT
