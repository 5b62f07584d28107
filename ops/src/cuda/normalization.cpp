#include "cuda/kernels/normalization.h"

#include <algorithm>

#include "cuda/queue.h"

namespace mantissa::ops::cuda {
namespace {

NormMatrix matrix_of(const Tensor& grad, const Tensor& input, const Normalization& normalization) {
  return {.input = reader(input, {0, 1}),
          .grad = reader(grad, {0, 1}),
          .mean = data_of<float>(normalization.mean),
          .inverse_deviation = data_of<float>(normalization.inverse_deviation),
          .gain = data_of<float>(normalization.gain),
          .bias = data_of<float>(normalization.bias),
          .floor = floor_of(normalization.activation),
          .by_rows = normalization.by_rows,
          .columns = input.size(1)};
}

}  // namespace

void normalize_rows(const Tensor& input, float epsilon, Normalization& normalization, Tensor& result) {
  for_each_team(
      input.size(0), team_for(input.size(1)),
      NormalizeRows{matrix_of({}, input, normalization), epsilon, mutable_data_of<float>(normalization.mean),
                    mutable_data_of<float>(normalization.inverse_deviation), writer(result, {0, 1})});
}

void normalization_sums(const Tensor& grad, const Tensor& input, const Normalization& normalization,
                        Tensor& sums) {
  constexpr int64_t enough_threads = 1 << 18;
  const int64_t rows = input.size(0);
  const int64_t chunk = std::clamp<int64_t>(input.numel() / enough_threads, 16, 256);
  Tensor partial = Tensor::empty({divide_up(rows, chunk), 2, input.size(1)}, sums.options());
  for_each(partial.numel() / 2, NormalizationSums{matrix_of(grad, input, normalization), rows, chunk,
                                                  mutable_data_of<float>(partial)});
  Tensor totals = ops::reshape(sums, {1, 2, input.size(1)});
  reduce(Reducer::sum, partial, {0}, totals);
}

void normalize_rows_backward(const Tensor& grad, const Tensor& input, const Normalization& normalization,
                             Tensor& result) {
  for_each_team(input.size(0), team_for(input.size(1)),
                NormalizeRowsBackward{matrix_of(grad, input, normalization), writer(result, {0, 1})});
}

void normalize_columns_backward(const Tensor& grad, const Tensor& input, const Normalization& normalization,
                                const Tensor& corrections, Tensor& result) {
  for_each(input.numel(), NormalizeColumns{matrix_of(grad, input, normalization), data_of<float>(corrections),
                                           writer(result, {0, 1})});
}

void normalize_columns(const Tensor& input, const Normalization& normalization, Tensor& result) {
  normalize_columns_backward(/*grad=*/{}, input, normalization, /*corrections=*/{}, result);
}

}  // namespace mantissa::ops::cuda
