#include "backend.h"
#include "taps.h"

#include "mantissa/ops/creation.h"

namespace mantissa::ops {

MANTISSA_KERNEL(conv2d, void(const Tensor& input, const Tensor& weight, const Tensor& bias,
                             const Convolution& convolution, Tensor& output))
/// Fills the gradients that are defined.
MANTISSA_KERNEL(conv2d_backward,
                void(const Tensor& grad, const Tensor& output, const Tensor& input, const Tensor& weight,
                     const Convolution& convolution, ConvolutionGradients& gradients))
MANTISSA_KERNEL(max_pool2d, void(const Tensor& input, const Window& window, MaxPooled& result))
MANTISSA_KERNEL(max_pool2d_backward,
                void(const Tensor& grad, const Tensor& winners, const Window& window, Tensor& result))
MANTISSA_KERNEL(avg_pool2d, void(const Tensor& input, const Window& window, Tensor& result))
MANTISSA_KERNEL(avg_pool2d_backward, void(const Tensor& grad, const Window& window, Tensor& result))
MANTISSA_KERNEL(resample,
                void(const Tensor& input, const AxisMap& rows, const AxisMap& columns, Tensor& result))
MANTISSA_KERNEL(assemble_batch, void(const ImageSource& source, const Tensor& samples,
                                     const Augmentation& augmentation, Batch& batch))

namespace {

Tensor empty_images(const Shape& shape, DType dtype, Device device) {
  return Tensor::empty(shape, channels_last(), {dtype, device});
}

Tensor window_output(std::string_view op, const Tensor& input, int64_t channels, const Window& window,
                     DType dtype) {
  const Size2d size = window_positions(op, input.shape(), window);
  return empty_images({input.size(0), channels, size.height, size.width}, dtype, input.device());
}

Tensor resampled(const Tensor& input, const Resampling& resampling, bool is_transposed) {
  const AxisMap rows{resampling.rows, is_transposed}, columns{resampling.columns, is_transposed};
  Tensor result = empty_images({input.size(0), input.size(1), rows.output_size(), columns.output_size()},
                               input.dtype(), input.device());
  if (result.numel() > 0) resample_kernel(input.device())(input, rows, columns, result);
  return result;
}

}  // namespace

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Convolution& convolution,
              DType dtype) {
  refuse_gelu("conv2d", convolution.activation);
  Tensor output = window_output("conv2d", input, weight.size(0), convolution.window, dtype);
  if (output.numel() > 0)
    conv2d_kernel(input.device())(as_factor(input), as_factor(weight), bias, convolution, output);
  return output;
}

ConvolutionGradients conv2d_backward(const Tensor& grad, const Tensor& output, const Tensor& input,
                                     const Tensor& weight, const Convolution& convolution,
                                     const WantedGradients& wanted) {
  ConvolutionGradients gradients;
  if (wanted.input) gradients.input = empty_images(input.shape(), *wanted.input, grad.device());
  if (wanted.weight) gradients.weight = empty_images(weight.shape(), *wanted.weight, grad.device());
  if (wanted.bias) gradients.bias = Tensor::empty({weight.size(0)}, {*wanted.bias, grad.device()});
  if (grad.numel() > 0) {
    conv2d_backward_kernel(grad.device())(as_factor(grad), output, as_factor(input), as_factor(weight),
                                          convolution, gradients);
    return gradients;
  }
  for (Tensor* gradient : {&gradients.input, &gradients.weight, &gradients.bias}) {
    if (gradient->defined()) *gradient = zeros_like(*gradient);
  }
  return gradients;
}

MaxPooled max_pool2d(const Tensor& input, const Window& window) {
  MaxPooled result{.output = window_output("max_pool2d", input, input.size(1), window, input.dtype())};
  result.winners = Tensor::empty_like(result.output, window.kernel.area() <= 256 ? DType::u8 : DType::i32);
  if (input.numel() > 0) max_pool2d_kernel(input.device())(input, window, result);
  return result;
}

Tensor max_pool2d_backward(const Tensor& grad, const Tensor& winners, const Shape& input_shape,
                           const Window& window) {
  Tensor result = empty_images(input_shape, grad.dtype(), grad.device());
  if (grad.numel() > 0) max_pool2d_backward_kernel(grad.device())(grad, winners, window, result);
  return result;
}

Tensor avg_pool2d(const Tensor& input, const Window& window) {
  Tensor result = window_output("avg_pool2d", input, input.size(1), window, input.dtype());
  if (input.numel() > 0) avg_pool2d_kernel(input.device())(input, window, result);
  return result;
}

Tensor avg_pool2d_backward(const Tensor& grad, const Shape& input_shape, const Window& window) {
  Tensor result = empty_images(input_shape, grad.dtype(), grad.device());
  if (grad.numel() > 0) avg_pool2d_backward_kernel(grad.device())(grad, window, result);
  return result;
}

Tensor resample(const Tensor& images, const Resampling& resampling) {
  return resampled(images, resampling, false);
}
Tensor resample_backward(const Tensor& grad, const Resampling& resampling) {
  return resampled(grad, resampling, true);
}

Batch assemble_batch(const ImageSource& source, const Tensor& samples, const Augmentation& augmentation) {
  Shape shape = source.images.shape();
  shape[0] = samples.numel();
  Batch batch{empty_images(shape, DType::f32, samples.device()), Tensor::empty_like(samples, DType::i64)};
  assemble_batch_kernel(samples.device())(source, samples, augmentation, batch);
  return batch;
}

}  // namespace mantissa::ops
