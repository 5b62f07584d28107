#pragma once

#include "cuda/launch/launch.h"
#include "cuda/views/packs.h"
#include "norm_element.h"

namespace mantissa::ops::cuda {

/// A matrix with its Normalization, and in a backward pass its gradient.
template <class View>
struct NormMatrix {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  View input, grad;
  float *mean, *inverse_deviation;
  FloatsBeside<View> gain, bias;
  Word<float> floor;
  Word<bool> is_centred;
  Word<Index> rows;
  Divisor<Index> columns;  ///< In packs.

  MANTISSA_PORTABLE Index at(Index row, Index column) const { return row * columns.value + column; }

  template <bool Gelu>
  using Lanes = Pack<View::width, NormElement<Gelu>>;

  template <bool Gelu = false>
  MANTISSA_PORTABLE Lanes<Gelu> lanes(const Values& means, const Values& inverses, Index column) const {
    const Values gains = gain.read(column), biases = bias.read(column);
    return Lanes<Gelu>::of([&](int lane) {
      return NormElement<Gelu>{means[lane], inverses[lane], gains[lane], biases[lane], floor};
    });
  }

  MANTISSA_PORTABLE Lanes<false> in_row(float row_mean, float row_inverse, Index column) const {
    return lanes(Values::filled(row_mean), Values::filled(row_inverse), column);
  }

  template <bool Gelu>
  MANTISSA_PORTABLE Lanes<Gelu> in_column(Index column) const {
    return lanes<Gelu>(FloatsBeside<View>{mean}.read(column),
                       FloatsBeside<View>{inverse_deviation}.read(column), column);
  }
};

/// A sum of terms, and that of their products with the standardized input.
template <class T>
struct NormSums {
  T plain, weighted;

  MANTISSA_PORTABLE NormSums operator+(const NormSums& other) const {
    return {plain + other.plain, weighted + other.weighted};
  }
};

/// For each chunk of each column, the sums that give the gradients of the bias and the gain. `partial` is
/// [chunks, 2, columns].
template <class View, bool ByRows, bool Gelu>
struct SumNormGradients {
  using Index = typename View::Index;
  using Values = Pack<View::width>;

  NormMatrix<View> matrix;
  FloatsBeside<View> partial;

  MANTISSA_PORTABLE auto terms(Index column) const {
    const auto shared =
        ByRows ? matrix.template lanes<Gelu>({}, {}, column) : matrix.template in_column<Gelu>(column);
    return [this, column, shared](Index row) {
      const Values x = matrix.input.read(matrix.at(row, column)),
                   g = matrix.grad.read(matrix.at(row, column));
      NormSums<Values> sums;
      MANTISSA_UNROLL
      for (int lane = 0; lane < View::width; ++lane) {
        NormElement<Gelu> element = shared[lane];
        if constexpr (ByRows) {
          element.mean = matrix.mean[row];
          element.inverse_deviation = matrix.inverse_deviation[row];
        }
        sums.plain.lanes[lane] = element.passed(g[lane], x[lane]);
        sums.weighted.lanes[lane] = sums.plain[lane] * element.standardized(x[lane]);
      }
      return sums;
    };
  }

  MANTISSA_PORTABLE void finish(Index chunk, Index column, const NormSums<Values>& sums) const {
    partial.write(matrix.at(2 * chunk, column), sums.plain);
    partial.write(matrix.at(2 * chunk + 1, column), sums.weighted);
  }
};

}  // namespace mantissa::ops::cuda
