#pragma once

#include "cuda/kernels/bad_index.h"
#include "cuda/launch/launch.h"
#include "cuda/views/packs.h"

#include "mantissa/ops/float_math.h"

namespace mantissa::ops::cuda {

template <class View>
struct Embed {
  using Index = typename View::Index;

  IndexList indices;
  Divisor<Index> columns;
  View table, result;
  BadIndexReport report;

  MANTISSA_PORTABLE void operator()(Index i) const {
    const auto [position, column] = columns.divide(i);
    if (!indices.is_bad(position))
      return result.write(i,
                          table.read(static_cast<Index>(indices.values[position]) * columns.value + column));
    result.write(i, Pack<View::width>::filled(math::not_a_number));
    if (column == 0) indices.report(position, report);
  }
};

/// The gradients of one row of the table, which sorting has brought together, are added in their order.
/// Atomic additions would have none. So that a frequent index holds up no thread for long, the sorted list is
/// cut into stretches. A first pass sums what each stretch has of the run that reaches into it, and the
/// second adds that to the run's start.
template <class View>
struct SumRuns {
  static constexpr int stretch = 32;
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  IndexList indices;
  const int64_t* sorted_positions;
  Word<Index> count;
  Divisor<Index> columns;
  int64_t frozen_row;
  View grad;
  FloatsBeside<View> carried;  ///< A row for each stretch.
  FloatsBeside<View> result;   ///< Null in the first pass.

  MANTISSA_PORTABLE int64_t row_at(Index place) const { return indices.values[sorted_positions[place]]; }

  MANTISSA_PORTABLE void operator()(Index i) const {
    const bool is_first_pass = result.data == nullptr;
    const auto [unit, column] = columns.divide(i);
    Index place = is_first_pass ? unit * stretch : unit;
    const int64_t row = row_at(place);
    const bool starts_run = place == 0 || row_at(place - 1) != row;
    if (starts_run == is_first_pass || row < 0 || row >= indices.bound || row == frozen_row) return;

    Values total{};
    MANTISSA_ROLLED
    do {
      total = total + grad.read(static_cast<Index>(sorted_positions[place]) * columns.value + column);
    } while (++place % stretch != 0 && place < count && row_at(place) == row);
    if (is_first_pass) return carried.write(i, total);
    MANTISSA_ROLLED
    for (; place < count && row_at(place) == row; place += stretch)
      total = total + carried.read(place / stretch * columns.value + column);
    result.write(static_cast<Index>(row) * columns.value + column, total);
  }
};

MANTISSA_LAUNCHES_UNMIXED(Threads, Embed)
MANTISSA_LAUNCHES_UNMIXED(Threads, SumRuns)

}  // namespace mantissa::ops::cuda
