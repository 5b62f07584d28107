#pragma once

#include "cuda/launch/launch.h"
#include "cuda/views/packs.h"

#include "mantissa/ops/formulas.h"

namespace mantissa::ops::cuda {

/// Packed, in whatever dtype was asked for.
struct Totals {
  void* data;
  Word<DType> dtype;

  template <class T>
  MANTISSA_PORTABLE void set(int64_t i, T value) const {
    store(data, dtype, i, value);
  }
};

/// Rows of `length` packs, each cut into chunks. Team i takes chunk i / rows of row i % rows, so that
/// neighbouring teams read neighbouring rows, and writes element i of the result.
template <class View = Elements>
struct RowChunks {
  using Index = typename View::Index;

  View input;
  Totals result;
  Divisor<Index> rows;
  Word<Index> length, chunk;

  template <class Team, class Value, class Load, class Combine>
  MANTISSA_PORTABLE Value reduce(const Team& team, Index i, Value identity, Load load,
                                 Combine combine) const {
    const Division<Index> place = rows.divide(i);
    const Index first = place.remainder * length, begin = place.quotient * chunk;
    return team.reduce(
        begin, length - begin > chunk ? begin + chunk : Index{length}, identity,
        [&](Index at) { return load(first + at, at); }, combine);
  }
};

/// Floats are summed in double, so that the error does not grow with the length.
template <int Width>
MANTISSA_PORTABLE Pack<Width, double> in_double(const Pack<Width>& pack) {
  return Pack<Width, double>::of([&](int lane) { return pack[lane]; });
}

/// Sums each chunk of each column of a matrix, as a bias gradient does, into `result`, which is [chunks,
/// columns].
template <class View>
struct SumColumns {
  using Index = typename View::Index;

  View input;
  Word<Index> columns;
  Word<double> factor;
  Totals result;

  MANTISSA_PORTABLE auto terms(Index column) const {
    return [this, column](Index row) { return in_double(input.read(row * columns + column)); };
  }

  MANTISSA_PORTABLE void finish(Index chunk, Index column, const Pack<View::width, double>& totals) const {
    const auto values =
        Pack<View::width>::of([&](int lane) { return static_cast<float>(totals[lane] * factor); });
    const Index at = chunk * columns + column;
    if (result.dtype == DType::f32) return FloatsBeside<View>{result.data}.write(at, values);
    MANTISSA_UNROLL
    for (int lane = 0; lane < View::width; ++lane) result.set(int64_t{at} * View::width + lane, values[lane]);
  }
};

template <class View>
struct SumRows {
  using Index = typename View::Index;

  RowChunks<View> chunks;
  Word<double> factor;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, Index i) const {
    const auto term = [&](Index at, Index) { return in_double(chunks.input.read(at)).fold(Plus()); };
    const double total = chunks.reduce(team, i, 0.0, term, Plus()) * factor;
    team.once([&] { chunks.result.set(i, static_cast<float>(total)); });
  }
};

struct SumIntegers {
  RowChunks<> chunks;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t i) const {
    const auto term = [&](int64_t at, int64_t) {
      return static_cast<uint64_t>(chunks.input.get<int64_t>(at));
    };
    const uint64_t total = chunks.reduce(team, i, uint64_t{0}, term, Plus());
    team.once([&] { chunks.result.set(i, static_cast<int64_t>(total)); });
  }
};

template <class T>
struct Extreme {
  struct Candidate {
    /// As wide as the place, so that threads pass each other no padding.
    std::conditional_t<std::is_same_v<T, float>, double, T> value;
    int64_t place;  ///< Negative for no candidate.
  };

  RowChunks<> chunks;
  Word<bool> largest, gives_place, of_magnitudes;

  /// NaN wins, and then the more extreme value, and then the earlier place, whichever is given first.
  MANTISSA_PORTABLE bool beats(const Candidate& a, const Candidate& b) const {
    if (a.place < 0 || b.place < 0) return b.place < 0;
    const bool a_is_nan = a.value != a.value;
    const bool b_is_nan = b.value != b.value;
    if (a_is_nan != b_is_nan) return a_is_nan;
    if (a_is_nan || a.value == b.value) return a.place < b.place;
    return (a.value > b.value) == largest;
  }

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t i) const {
    const Candidate best = chunks.reduce(
        team, i, Candidate{0, -1},
        [&](int64_t index, int64_t place) {
          const auto value = chunks.input.template get<T>(index);
          return Candidate{of_magnitudes ? formula::abs(value) : value, place};
        },
        [&](const Candidate& a, const Candidate& b) { return beats(a, b) ? a : b; });
    team.once([&] {
      gives_place ? chunks.result.set(i, best.place) : chunks.result.set(i, static_cast<T>(best.value));
    });
  }
};

MANTISSA_LAUNCHES_ALL_VIEWS(Columns, SumColumns)
MANTISSA_LAUNCHES_ALL_VIEWS(Teams, SumRows)
MANTISSA_LAUNCHES(Teams<SumIntegers>)
MANTISSA_LAUNCHES(Teams<Extreme<float>>)
MANTISSA_LAUNCHES(Teams<Extreme<int64_t>>)

}  // namespace mantissa::ops::cuda
