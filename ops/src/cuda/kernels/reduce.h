#pragma once

#include "cuda/kernels/elements.h"

#include "mantissa/ops/formulas.h"

namespace mantissa::ops::cuda {

/// Rows of `length` elements, each cut into chunks. Team i takes chunk i / rows of row i % rows, so that
/// neighbouring teams read neighbouring rows, and writes element i of the result.
struct RowChunks {
  Elements input, result;
  int64_t rows, length, chunk;

  template <class Team, class Value, class Load, class Combine>
  MANTISSA_PORTABLE Value reduce(const Team& team, int64_t i, Value identity, Load load,
                                 Combine combine) const {
    const int64_t first = i % rows * length;
    const int64_t begin = i / rows * chunk;
    return team.reduce(
        begin, begin + chunk < length ? begin + chunk : length, identity,
        [&](int64_t place) { return load(first + place, place); }, combine);
  }
};

/// Floats are summed in double, so that the error does not grow with the length.
template <class T>
struct Sum {
  using Total = std::conditional_t<std::is_same_v<T, float>, double, uint64_t>;

  RowChunks chunks;
  Word<double> factor;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t i) const {
    const auto term = [&](int64_t index, int64_t) { return static_cast<Total>(chunks.input.get<T>(index)); };
    Total total = chunks.reduce(team, i, Total{0}, term, Plus());
    if constexpr (std::is_same_v<T, float>) total *= factor;
    team.once([&] { chunks.result.set(i, static_cast<T>(total)); });
  }
};

template <class T>
struct Extreme {
  struct Candidate {
    T value;
    int64_t place;  ///< Negative for no candidate.
  };

  RowChunks chunks;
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
          const auto value = chunks.input.get<T>(index);
          return Candidate{of_magnitudes ? formula::abs(value) : value, place};
        },
        [&](const Candidate& a, const Candidate& b) { return beats(a, b) ? a : b; });
    team.once([&] { gives_place ? chunks.result.set(i, best.place) : chunks.result.set(i, best.value); });
  }
};

MANTISSA_LAUNCHES(Teams<Sum<float>>)
MANTISSA_LAUNCHES(Teams<Sum<int64_t>>)
MANTISSA_LAUNCHES(Teams<Extreme<float>>)
MANTISSA_LAUNCHES(Teams<Extreme<int64_t>>)

}  // namespace mantissa::ops::cuda
