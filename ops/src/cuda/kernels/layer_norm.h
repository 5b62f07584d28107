#pragma once

#include "cuda/kernels/norm_matrix.h"

// A team takes a row. Its later passes over the row find it in the cache.

namespace mantissa::ops::cuda {

template <class View>
struct NormalizeRows {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  NormMatrix<View> matrix;
  Word<float> epsilon;
  View result;
  Amax amax;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, Index row) const {
    const Index columns = matrix.columns.value;
    const auto mean_of = [&](auto term) {
      const auto sum_of_pack = [&](Index column) {
        const Values x = matrix.input.read(matrix.at(row, column));
        return Values::of([&](int lane) { return term(x[lane]); }).fold(Plus());
      };
      return team.reduce(0, columns, 0.0F, sum_of_pack, Plus()) / static_cast<float>(columns * View::width);
    };
    // Measured from one of its own values, a row that is far from zero loses nothing in the sums.
    const float origin = matrix.is_centred ? matrix.input.read(matrix.at(row, 0))[0] : 0;
    const float offset = matrix.is_centred ? mean_of([&](float x) { return x - origin; }) : 0;
    const float variance = mean_of([&](float x) { return (x - origin - offset) * (x - origin - offset); });
    const float mean = origin + offset, inverse = formula::inverse_root(variance, epsilon);
    team.once([&] {
      matrix.mean[row] = mean;
      matrix.inverse_deviation[row] = inverse;
    });
    const auto write = [&](Index column) {
      const Values x = matrix.input.read(matrix.at(row, column));
      const auto lanes = matrix.in_row(mean, inverse, column);
      const auto y = Values::of([&](int lane) { return lanes[lane].output(x[lane]); });
      result.write(matrix.at(row, column), y);
      return magnitudes(y).fold(Larger());
    };
    const uint32_t largest = team.reduce(0, columns, 0U, write, Larger());
    if (amax.bits != nullptr) team.raise_once(amax, largest);
  }
};

template <class View>
struct NormalizeRowsBackward {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  NormMatrix<View> matrix;
  View result;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, Index row) const {
    const Index columns = matrix.columns.value;
    const float mean = matrix.mean[row], inverse = matrix.inverse_deviation[row];
    const auto for_lanes = [&](Index column, auto value_of) {
      const Values x = matrix.input.read(matrix.at(row, column)),
                   g = matrix.grad.read(matrix.at(row, column));
      const auto lanes = matrix.in_row(mean, inverse, column);
      return Pack<View::width, decltype(value_of(lanes[0], 0, 0))>::of(
          [&](int lane) { return value_of(lanes[lane], g[lane], x[lane]); });
    };
    const auto term = [](const NormElement<>& element, float g, float x) {
      const float passed = element.passed(g, x) * element.gain;
      return NormSums<float>{passed, passed * element.standardized(x)};
    };
    const NormSums<float> sums = team.reduce(
        0, columns, NormSums<float>{}, [&](Index column) { return for_lanes(column, term).fold(Plus()); },
        Plus());
    const auto count = static_cast<float>(columns * View::width);
    const float shift = matrix.is_centred ? sums.plain / count : 0, projection = sums.weighted / count;
    const auto gradient = [&](const NormElement<>& element, float g, float x) {
      return element.input_gradient(g, x, shift, projection);
    };
    team.for_each(0, columns,
                  [&](Index column) { result.write(matrix.at(row, column), for_lanes(column, gradient)); });
  }
};

MANTISSA_LAUNCHES_ALL_VIEWS(Teams, NormalizeRows)
MANTISSA_LAUNCHES_ALL_VIEWS(Teams, NormalizeRowsBackward)
MANTISSA_LAUNCHES_ALL_VIEWS(Columns, SumNormGradients, /*ByRows=*/true, /*Gelu=*/false)

}  // namespace mantissa::ops::cuda
