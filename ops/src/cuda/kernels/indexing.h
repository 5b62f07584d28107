#pragma once

#include "bisection.h"
#include "cuda/kernels/bad_index.h"
#include "cuda/launch/launch.h"
#include "cuda/views/elements.h"
#include "lanes.h"

namespace mantissa::ops::cuda {

struct ReportBadIndex {
  IndexList indices;
  BadIndexReport report;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    if (indices.is_bad(i)) indices.report(i, report);
  }
};

/// What a bad index gives. NaN makes the step skip itself, so nothing is harmed before the host hears.
template <class T>
MANTISSA_PORTABLE T spoiled() {
  return convert<T>(math::not_a_number);
}

template <class T>
struct Gather {
  Elements lanes, result;
  const int64_t* indices;
  int64_t size, stride;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    const bool is_valid = indices[i] >= 0 && indices[i] < size;
    result.set(i, is_valid ? load<T>(lanes.data, lanes.dtype, lanes.layout.offset(i) + indices[i] * stride)
                           : spoiled<T>());
  }
};

/// The first pass of a stable sort. Each element counts those of its run that go before it, which is more
/// work than merging would be, but saves a launch for each doubling.
template <class T>
struct RankInRuns {
  static constexpr int64_t run = 256;

  Elements values;
  int64_t* to;
  int64_t length;
  Word<bool> descending;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t i) const {
    const int64_t place = i % length, lane = i - place, first = place - place % run;
    const auto key_at = [&](int64_t at) { return sort_key(values.get<T>(lane + at), descending); };
    const int64_t key = key_at(place);
    const auto precedes = [&](int64_t at) {
      return (at < place ? key_at(at) <= key : key_at(at) < key) ? 1 : 0;
    };
    const int rank = team.reduce(first, first + run < length ? first + run : length, 0, precedes, Plus());
    team.once([&] { to[lane + first + rank] = place; });
  }
};

/// Each later pass. Each element finds its own place, by a binary search in the other run.
template <class T>
struct MergeRuns {
  Elements values;
  const int64_t* from;  ///< Sorted within each run.
  int64_t* to;
  int64_t length, run;
  Word<bool> descending;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    const int64_t place = i % length, lane = i - place;
    const auto index_at = [&](int64_t at) { return from[lane + at]; };
    const auto key_at = [&](int64_t at) { return sort_key(values.get<T>(lane + index_at(at)), descending); };
    const int64_t first = place - place % (2 * run), second = first + run, key = key_at(place);
    const int64_t end = second + run < length ? second + run : length;
    const int64_t merged =
        place < second
            ? place + count_preceding(second, end, [&](int64_t at) { return key_at(at) < key; })
            : place - run + count_preceding(first, second, [&](int64_t at) { return key_at(at) <= key; });
    to[lane + merged] = index_at(place);
  }
};

/// Each element of the result adds up its own terms, which sorting has brought together. Atomic additions
/// would have no fixed order.
template <class T>
struct SumSortedTerms {
  Elements totals, indices, values;
  const int64_t* order;
  int64_t size, length;  ///< Of a lane of the totals, and of the indices.

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    const int64_t target = i % size, lane = i / size * length;
    const auto index_at = [&](int64_t at) { return indices.get<int64_t>(lane + order[lane + at]); };
    T total = index_at(0) < 0 || index_at(length - 1) >= size ? spoiled<T>() : totals.get<T>(i);
    for (int64_t at = count_preceding(0, length, [&](int64_t other) { return index_at(other) < target; });
         at < length && index_at(at) == target; ++at)
      total += values.get<T>(lane + order[lane + at]);
    totals.set(i, total);
  }
};

MANTISSA_LAUNCHES(ForEach<ReportBadIndex>)
MANTISSA_LAUNCHES(ForEach<Gather<float>>)
MANTISSA_LAUNCHES(ForEach<Gather<int64_t>>)
MANTISSA_LAUNCHES(Teams<RankInRuns<float>>)
MANTISSA_LAUNCHES(Teams<RankInRuns<int64_t>>)
MANTISSA_LAUNCHES(ForEach<MergeRuns<float>>)
MANTISSA_LAUNCHES(ForEach<MergeRuns<int64_t>>)
MANTISSA_LAUNCHES(ForEach<SumSortedTerms<float>>)
MANTISSA_LAUNCHES(ForEach<SumSortedTerms<int64_t>>)

}  // namespace mantissa::ops::cuda
