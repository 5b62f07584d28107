#pragma once

#include "cuda/kernels/elements.h"
#include "norm_element.h"

namespace mantissa::ops::cuda {

/// A matrix with its Normalization, and in a backward pass its gradient.
struct NormMatrix {
  Elements input, grad;
  const float *mean, *inverse_deviation, *gain, *bias;
  Word<float> floor;
  Word<bool> by_rows;
  int64_t columns;

  MANTISSA_PORTABLE NormElement at(int64_t row, int64_t column) const {
    const int64_t shared = by_rows ? row : column;
    return {mean[shared], inverse_deviation[shared], gain[column], bias[column], floor};
  }
};

struct NormalizeRows {
  NormMatrix matrix;
  Word<float> epsilon;
  float *means, *inverse_deviations;
  Elements result;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t row) const {
    const int64_t first = row * matrix.columns;
    const auto mean_of = [&](auto term) {
      return team.reduce(first, first + matrix.columns, 0.0F, term, Plus()) /
             static_cast<float>(matrix.columns);
    };
    // The second sum takes out the rounding of the first, which matters far from zero.
    const float origin = mean_of([&](int64_t i) { return matrix.input.get(i); });
    const float offset = mean_of([&](int64_t i) { return matrix.input.get(i) - origin; });
    const float mean = origin + offset;
    const float variance = mean_of([&](int64_t i) {
      const float centred = matrix.input.get(i) - origin - offset;
      return centred * centred;
    });
    const float inverse = 1 / math::sqrt(variance + epsilon);
    team.once([&] {
      means[row] = mean;
      inverse_deviations[row] = inverse;
    });
    team.for_each(0, matrix.columns, [&](int64_t i) {
      const NormElement element{mean, inverse, matrix.gain[i], matrix.bias[i], matrix.floor};
      result.set(first + i, element.output(matrix.input.get(first + i)));
    });
  }
};

struct NormalizeRowsBackward {
  struct Sums {
    float shift, projection;
    MANTISSA_PORTABLE Sums operator+(Sums other) const {
      return {shift + other.shift, projection + other.projection};
    }
  };

  NormMatrix matrix;
  Elements result;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t row) const {
    const int64_t first = row * matrix.columns;
    const auto terms = [&](int64_t i) {
      const NormElement element = matrix.at(row, i);
      const float x = matrix.input.get(first + i);
      const float term = element.passed(matrix.grad.get(first + i), x) * element.gain;
      return Sums{term, term * element.standardized(x)};
    };
    const Sums sums = team.reduce(0, matrix.columns, Sums{0, 0}, terms, Plus());
    const auto count = static_cast<float>(matrix.columns);
    team.for_each(0, matrix.columns, [&](int64_t i) {
      result.set(first + i,
                 matrix.at(row, i).input_gradient(matrix.grad.get(first + i), matrix.input.get(first + i),
                                                  sums.shift / count, sums.projection / count));
    });
  }
};

/// The output, or with `corrections` the input's gradient.
struct NormalizeColumns {
  NormMatrix matrix;
  const float* corrections;
  Elements result;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    const int64_t column = i % matrix.columns;
    const NormElement element = matrix.at(0, column);
    const float x = matrix.input.get(i);
    result.set(i, corrections == nullptr ? element.output(x)
                                         : element.input_gradient(matrix.grad.get(i), x, corrections[column],
                                                                  corrections[matrix.columns + column]));
  }
};

/// Sums one chunk of one column into `partial`, which is [chunks, 2, columns]. Neighbouring threads read
/// neighbouring columns.
struct NormalizationSums {
  NormMatrix matrix;
  int64_t rows, chunk;
  float* partial;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    const int64_t column = i % matrix.columns;
    const int64_t first = i / matrix.columns * chunk;
    float plain = 0;
    float weighted = 0;
    for (int64_t row = first; row < first + chunk && row < rows; ++row) {
      const NormElement element = matrix.at(row, column);
      const int64_t place = row * matrix.columns + column;
      const float x = matrix.input.get(place);
      const float term =
          matrix.grad.data != nullptr ? element.passed(matrix.grad.get(place), x) : element.standardized(x);
      plain += term;
      weighted += term * element.standardized(x);
    }
    partial[2 * i - column] = plain;
    partial[2 * i - column + matrix.columns] = weighted;
  }
};

MANTISSA_LAUNCHES(ForEach<NormalizeColumns>)
MANTISSA_LAUNCHES(ForEach<NormalizationSums>)
MANTISSA_LAUNCHES(Teams<NormalizeRows>)
MANTISSA_LAUNCHES(Teams<NormalizeRowsBackward>)

}  // namespace mantissa::ops::cuda
