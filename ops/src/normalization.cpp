#include "mantissa/ops/normalization.h"

#include "backend.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/creation.h"

namespace mantissa::ops {

/// For each column, the sum of the passed gradient, and that of its product with the standardized input.
/// Without `grad`, the standardized input stands in for it.
MANTISSA_KERNEL(normalization_sums, void(const Tensor& grad, const Tensor& input,
                                         const Normalization& normalization, Tensor& sums))
MANTISSA_KERNEL(normalize_rows,
                void(const Tensor& input, float epsilon, Normalization& normalization, Tensor& result))
MANTISSA_KERNEL(normalize_columns,
                void(const Tensor& input, const Normalization& normalization, Tensor& result))
MANTISSA_KERNEL(normalize_rows_backward, void(const Tensor& grad, const Tensor& input,
                                              const Normalization& normalization, Tensor& result))
/// `corrections` is [2, columns], with NormElement's shifts and then its projections.
MANTISSA_KERNEL(normalize_columns_backward,
                void(const Tensor& grad, const Tensor& input, const Normalization& normalization,
                     const Tensor& corrections, Tensor& result))

namespace {

Tensor row_of(const Tensor& matrix, int64_t row) {
  return reshape(view::slice(matrix, 0, row, row + 1), {matrix.size(1)});
}

Tensor column_sums(const Tensor& grad, const Tensor& input, const Normalization& normalization) {
  const TensorOptions options{DType::f32, input.device()};
  if (input.numel() == 0) return zeros({2, input.size(1)}, options);
  Tensor sums = Tensor::empty({2, input.size(1)}, options);
  normalization_sums_kernel(input.device())(grad, input, normalization, sums);
  return sums;
}

Tensor over_rows(const Tensor& sums, const Tensor& input) {
  return map(Formula::div, DType::f32, sums, real_scalar(static_cast<double>(input.size(0)), input.device()));
}

}  // namespace

Tensor normalize_rows(const Tensor& input, float epsilon, Normalization& normalization) {
  normalization.by_rows = true;
  normalization.mean = Tensor::empty({input.size(0)}, {DType::f32, input.device()});
  normalization.inverse_deviation = Tensor::empty_like(normalization.mean, DType::f32);
  Tensor result = Tensor::empty(input.shape(), input.options());
  if (input.numel() > 0) normalize_rows_kernel(input.device())(input, epsilon, normalization, result);
  return result;
}

Moments column_moments(const Tensor& input) {
  // Measured from a point near the mean, squares do not cancel, and one pass over the input is enough.
  constexpr int64_t sampled_rows = 128;
  const int64_t rows = input.size(0);
  const Tensor sample = view::slice(input, 0, 0, rows, (rows / sampled_rows) | 1);
  const Tensor origin = reshape(reduce(Reducer::mean, sample, {0}, DType::f32), {input.size(1)});
  const Tensor one = ones(origin.shape(), origin.options());
  const Tensor means = over_rows(column_sums({}, input, {origin, one, one, one}), input);
  return {map(Formula::add, DType::f32, origin, row_of(means, 0)),
          map(Formula::variance, DType::f32, row_of(means, 0), row_of(means, 1))};
}

Tensor normalize_columns(const Tensor& input, const Normalization& normalization) {
  Tensor result = Tensor::empty(input.shape(), input.options());
  if (input.numel() > 0) normalize_columns_kernel(input.device())(input, normalization, result);
  return result;
}

NormGradients normalize_backward(const Tensor& grad, const Tensor& input, const Normalization& normalization,
                                 bool measured, std::optional<DType> input_dtype) {
  const Tensor sums = column_sums(grad, input, normalization);
  NormGradients gradients{.gain = row_of(sums, 1), .bias = row_of(sums, 0)};
  if (!input_dtype) return gradients;
  gradients.input = Tensor::empty(input.shape(), {*input_dtype, input.device()});
  if (input.numel() == 0) return gradients;
  if (normalization.by_rows) {
    normalize_rows_backward_kernel(input.device())(grad, input, normalization, gradients.input);
  } else {
    const Tensor corrections = measured
                                   ? map(Formula::mul, DType::f32, over_rows(sums, input), normalization.gain)
                                   : zeros_like(sums);
    normalize_columns_backward_kernel(input.device())(grad, input, normalization, corrections,
                                                      gradients.input);
  }
  return gradients;
}

}  // namespace mantissa::ops
