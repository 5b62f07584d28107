#include "mantissa/ops/normalization.h"

#include "backend.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/group_norm.h"

namespace mantissa::ops {

/// The gradient to go on with. If it has passed the activation, that is taken out of `normalization`.
MANTISSA_KERNEL(back_through_activation,
                Tensor(const Tensor& grad, const Tensor& input, Normalization& normalization))
/// For each column, the sum of the passed gradient, and that of its product with the standardized input.
MANTISSA_KERNEL(normalization_sums, void(const Tensor& grad, const Tensor& input,
                                         const Normalization& normalization, Tensor& sums))
MANTISSA_KERNEL(normalize_rows,
                void(const Tensor& input, float epsilon, Normalization& normalization, Tensor& result))
MANTISSA_KERNEL(measure_columns, void(const Tensor& input, float epsilon, const RunningMoments& running,
                                      Normalization& normalization))
MANTISSA_KERNEL(normalize_columns,
                void(const Tensor& input, const Normalization& normalization, Tensor& result))
MANTISSA_KERNEL(normalize_rows_backward, void(const Tensor& grad, const Tensor& input,
                                              const Normalization& normalization, Tensor& result))
/// `sums` are those above, or undefined if the statistics are not the input's own.
MANTISSA_KERNEL(normalize_columns_backward,
                void(const Tensor& grad, const Tensor& input, const Normalization& normalization,
                     const Tensor& sums, Tensor& result))
MANTISSA_KERNEL(pixel_sums, PixelSums(const Tensor& x, const Tensor& origin, const Tensor& grad))
MANTISSA_KERNEL(along_channel_lines,
                void(const Tensor& x, const ChannelLine& line, const Tensor& grad, Tensor& result))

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

}  // namespace

Tensor normalize_rows(const Tensor& input, float epsilon, Normalization& normalization) {
  refuse_gelu("normalize_rows", normalization.activation);
  normalization.by_rows = true;
  normalization.mean = Tensor::empty({input.size(0)}, {DType::f32, input.device()});
  normalization.inverse_deviation = Tensor::empty_like(normalization.mean, DType::f32);
  Tensor result = Tensor::empty(input.shape(), input.options());
  if (input.numel() > 0) normalize_rows_kernel(input.device())(input, epsilon, normalization, result);
  return result;
}

void update_running_moments(const RunningMoments& running, const Moments& batch, int64_t rows) {
  const auto blend = [&](const Tensor& moved, const Tensor& measured) {
    map_into(Formula::blend_if_finite, moved, moved, measured, number(running.momentum));
  };
  const auto count = static_cast<double>(rows);
  if (running.moments.mean.defined()) blend(running.moments.mean, batch.mean);
  if (running.moments.variance.defined())
    blend(running.moments.variance,
          map(Formula::mul, DType::f32, batch.variance, number(count / (count - 1))));
}

void measure_columns(const Tensor& input, float epsilon, const RunningMoments& running,
                     Normalization& normalization) {
  normalization.mean = Tensor::empty({input.size(1)}, {DType::f32, input.device()});
  normalization.inverse_deviation = Tensor::empty_like(normalization.mean, DType::f32);
  if (input.numel() > 0) measure_columns_kernel(input.device())(input, epsilon, running, normalization);
}

Tensor normalize_columns(const Tensor& input, const Normalization& normalization) {
  Tensor result = Tensor::empty(input.shape(), input.options());
  if (input.numel() > 0) normalize_columns_kernel(input.device())(input, normalization, result);
  return result;
}

NormGradients normalize_backward(const Tensor& output_grad, const Tensor& input, const Normalization& forward,
                                 bool measured, std::optional<DType> input_dtype) {
  Normalization normalization = forward;
  const Tensor grad = input.numel() > 0
                          ? back_through_activation_kernel(input.device())(output_grad, input, normalization)
                          : output_grad;
  const Tensor sums = column_sums(grad, input, normalization);
  NormGradients gradients{.gain = row_of(sums, 1), .bias = row_of(sums, 0)};
  if (!input_dtype) return gradients;
  gradients.input = Tensor::empty(input.shape(), {*input_dtype, input.device()});
  if (input.numel() == 0) return gradients;
  if (normalization.by_rows) {
    normalize_rows_backward_kernel(input.device())(grad, input, normalization, gradients.input);
  } else {
    normalize_columns_backward_kernel(input.device())(grad, input, normalization, measured ? sums : Tensor(),
                                                      gradients.input);
  }
  return gradients;
}

PixelSums pixel_sums(const Tensor& x, const Tensor& origin, const Tensor& grad) {
  return pixel_sums_kernel(x.device())(x, origin, grad);
}

Tensor along_channel_lines(const Tensor& x, const ChannelLine& line, const Tensor& grad, DType dtype) {
  Tensor result = Tensor::empty(x.shape(), {dtype, x.device()});
  along_channel_lines_kernel(x.device())(x, line, grad, result);
  return result;
}

}  // namespace mantissa::ops
