#pragma once

#include "cuda/kernels/elements.h"

#include "mantissa/core/gpu.h"
#include "mantissa/ops/float_math.h"

namespace mantissa::ops::cuda {

struct TableIndices {
  const int64_t* values;
  int64_t count, rows, width;

  MANTISSA_PORTABLE bool is_row(int64_t position) const {
    return values[position] >= 0 && values[position] < rows;
  }
};

struct Embed {
  TableIndices indices;
  Elements table, result;
  mantissa::detail::IndexFault* fault;
  void (*raise)(const mantissa::detail::IndexFault&);

  /// Only the first faulty index reports, so that no two write at once.
  MANTISSA_PORTABLE void report(int64_t position) const {
    for (int64_t earlier = position - 1; earlier >= 0; --earlier) {
      if (!indices.is_row(earlier)) return;
    }
    if (fault->raise == nullptr) *fault = {raise, indices.values[position], position, indices.rows};
  }

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    const int64_t position = i / indices.width;
    const int64_t column = i % indices.width;
    if (indices.is_row(position))
      return result.set(i, table.get(indices.values[position] * indices.width + column));
    result.set(i, math::not_a_number);
    if (column == 0) report(position);
  }
};

/// Chains the positions that share an index. A sum along each chain then has one order, which atomic
/// additions would not.
struct ChainIndices {
  struct Link {
    int64_t next;  ///< The count of the indices at a chain's end.
    int64_t earlier;
    MANTISSA_PORTABLE Link operator+(Link other) const {
      return {next < other.next ? next : other.next, earlier + other.earlier};
    }
  };

  TableIndices indices;
  Link* links;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t position) const {
    const auto link_to = [&](int64_t other) {
      const bool same = indices.values[other] == indices.values[position];
      return Link{same && other > position ? other : indices.count, same && other < position ? 1 : 0};
    };
    const Link link = team.reduce(0, indices.count, Link{indices.count, 0}, link_to, Plus());
    team.once([&] { links[position] = link; });
  }
};

struct SumChains {
  TableIndices indices;
  const ChainIndices::Link* links;
  int64_t frozen_row;
  Elements grad;
  float* result;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    const int64_t first = i / indices.width;
    const int64_t column = i % indices.width;
    if (links[first].earlier > 0 || !indices.is_row(first) || indices.values[first] == frozen_row) return;
    float total = 0;
    for (int64_t position = first; position < indices.count; position = links[position].next)
      total += grad.get(position * indices.width + column);
    result[indices.values[first] * indices.width + column] = total;
  }
};

MANTISSA_LAUNCHES(ForEach<Embed>)
MANTISSA_LAUNCHES(ForEach<SumChains>)
MANTISSA_LAUNCHES(Teams<ChainIndices>)

}  // namespace mantissa::ops::cuda
