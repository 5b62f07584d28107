#pragma once

#include "cuda/kernels/norm_matrix.h"

namespace mantissa::ops::cuda {

/// How many values there are, their mean, and the sum of their squared distances from it. They add up as in
/// Chan, Golub and LeVeque (1979), where no squares cancel.
template <int Width>
struct Spread {
  float count;
  Pack<Width> mean, squares;

  MANTISSA_PORTABLE Spread operator+(const Spread& other) const {
    const float total = count + other.count;
    const float share = total == 0 ? 0 : math::quotient(other.count, total);
    Spread sum{total};
    MANTISSA_UNROLL
    for (int lane = 0; lane < Width; ++lane) {
      const float distance = other.mean[lane] - mean[lane];
      sum.mean.lanes[lane] = mean[lane] + distance * share;
      sum.squares.lanes[lane] = squares[lane] + other.squares[lane] + distance * (distance * (count * share));
    }
    return sum;
  }
};

/// The Spread of each chunk of each column, into `partial`, which is [chunks, 4, columns]. It is measured
/// from the first row, so a column that is far from zero loses nothing, and that origin is the fourth line.
template <class View>
struct MeasureColumns {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  View input;
  Word<Index> columns;
  FloatsBeside<View> partial;

  MANTISSA_PORTABLE auto terms(Index column) const {
    return [this, column, origin = input.read(column)](Index row) {
      const Values x = input.read(row * columns + column);
      return Spread<View::width>{1, Values::of([&](int lane) { return x[lane] - origin[lane]; }), {}};
    };
  }

  MANTISSA_PORTABLE void finish(Index chunk, Index column, const Spread<View::width>& spread) const {
    const Index first = 4 * chunk * columns + column;
    partial.write(first, Values::filled(spread.count));
    partial.write(first + columns, spread.mean);
    partial.write(first + 2 * columns, spread.squares);
    partial.write(first + 3 * columns, input.read(column));
  }
};

/// Adds up those chunks, and does all else that follows from the statistics.
struct FinishColumns {
  const float* partial;
  int64_t columns;
  Word<float> epsilon, momentum;
  float *mean, *inverse_deviation;
  Elements running_mean, running_variance;

  MANTISSA_PORTABLE auto terms(int64_t column) const {
    return [this, column](int64_t chunk) {
      const float* first = partial + 4 * chunk * columns + column;
      return Spread<1>{first[0], {first[columns]}, {first[2 * columns]}};
    };
  }

  MANTISSA_PORTABLE void finish(int64_t /*only chunk*/, int64_t column, const Spread<1>& spread) const {
    const float measured = partial[3 * columns + column] + spread.mean[0];
    mean[column] = measured;
    inverse_deviation[column] = formula::inverse_root(spread.squares[0] / spread.count, epsilon);
    const auto blend = [&](const Elements& running, float next) {
      if (running.data != nullptr)
        running.set(column, formula::blend_if_finite(running.get(column), next, momentum));
    };
    blend(running_mean, measured);
    blend(running_variance, spread.squares[0] / (spread.count - 1));
  }
};

/// The output, or in the backward pass the input's gradient. A thread takes one column of several rows, as
/// the column's statistics are more to read than one pack of it.
template <class View, bool IsBackward, bool Gelu>
struct NormalizeColumns {
  static constexpr int rows_in_thread = View::width == 1 ? 1 : 4;
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  NormMatrix<View> matrix;
  FloatsBeside<View> sums;  ///< Of SumNormGradients, [2, columns], or null if the statistics were given.
  View result;

  MANTISSA_PORTABLE void operator()(Index i) const {
    const Division<Index> place = matrix.columns.divide(i);
    const Index first = place.quotient * rows_in_thread, column = place.remainder;
    // Past the end the last row is read again, as a branch would make each load wait for the one before.
    const auto rows_of = [&](const View& view) {
      return Pack<rows_in_thread, Values>::of([&](int row) {
        return view.read(matrix.at(first + row < matrix.rows ? first + row : matrix.rows - 1, column));
      });
    };
    const auto x = rows_of(matrix.input);
    const auto g = IsBackward ? rows_of(matrix.grad) : x;
    const auto lanes = matrix.template in_column<Gelu>(column);
    const float share = math::quotient(1, static_cast<float>(matrix.rows));
    const auto correction = [&](Index line) {
      const Values sum = IsBackward && sums.data != nullptr ? sums.read(matrix.at(line, column)) : Values{};
      return Values::of([&](int lane) { return sum[lane] * share * lanes[lane].gain; });
    };
    const Values shift = correction(0), projection = correction(1);
    MANTISSA_UNROLL
    for (int row = 0; row < rows_in_thread; ++row) {
      const auto values = Values::of([&](int lane) {
        return IsBackward
                   ? lanes[lane].input_gradient(g[row][lane], x[row][lane], shift[lane], projection[lane])
                   : lanes[lane].output(x[row][lane]);
      });
      if (first + row < matrix.rows) result.write(matrix.at(first + row, column), values);
    }
  }
};

MANTISSA_LAUNCHES_ALL_VIEWS(Columns, MeasureColumns)
MANTISSA_LAUNCHES(Columns<FinishColumns>)
#define MANTISSA_BATCH_NORM(gelu)                                                    \
  MANTISSA_LAUNCHES_ALL_VIEWS(Columns, SumNormGradients, /*ByRows=*/false, gelu)     \
  MANTISSA_LAUNCHES_ALL_VIEWS(Threads, NormalizeColumns, /*IsBackward=*/false, gelu) \
  MANTISSA_LAUNCHES_ALL_VIEWS(Threads, NormalizeColumns, /*IsBackward=*/true, gelu)
MANTISSA_BATCH_NORM(false)
MANTISSA_BATCH_NORM(true)
#undef MANTISSA_BATCH_NORM

}  // namespace mantissa::ops::cuda
