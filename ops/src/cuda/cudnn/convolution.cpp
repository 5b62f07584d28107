#include "cuda/cudnn/cudnn_convolution.h"
#include "cuda/queue.h"
#include "cuda/tensor_cores.h"

#include "mantissa/core/error.h"
#include "mantissa/core/view.h"
#include "mantissa/ops/runtime.h"

namespace mantissa::ops::cuda {
namespace {

/// A convolution as cuDNN is given it: in one dtype, with its channels padded for the tensor cores.
class PaddedConvolution {
 public:
  PaddedConvolution(const Tensor& input, const Tensor& weight, const Tensor& output,
                    const Convolution& convolution, DType dtype)
      : convolution_(convolution),
        dtype_(dtype),
        input_(input.shape()),
        weight_(weight.shape()),
        output_(output.shape()) {
    // Channels added at the end would move the borders between groups.
    if (convolution.groups > 1) return;
    input_[1] = weight_[1] = tensor_core_size(input_[1], dtype);
    output_[1] = weight_[0] = tensor_core_size(output_[1], dtype);
  }

  bool forward(const Tensor& input, const Tensor& weight, const Tensor& bias, Tensor& output) const {
    ConvolutionTensors tensors{operand(input, input_), operand(weight, weight_), buffer_for(output, output_)};
    // cuDNN adds its sums to the bias, and so rounds once. Adding the bias afterwards would round twice.
    if (bias.defined())
      pad_into(view::broadcast_to(reshape(bias, {-1, 1, 1}), output.shape()), tensors.output);
    if (!try_cudnn(Pass::output, tensors, convolution_, bias.defined())) return false;
    deliver(tensors.output, output, convolution_.activation);
    note_kernel(weight_ == weight.shape() ? "cuDNN" : "cuDNN, padded", dtype_);
    return true;
  }

  bool backward(const Tensor& grad, const Tensor& input, const Tensor& weight,
                ConvolutionGradients& gradients) const {
    const Tensor padded_grad = operand(grad, output_);
    if (gradients.input.defined()) {
      ConvolutionTensors tensors{buffer_for(gradients.input, input_), operand(weight, weight_), padded_grad};
      if (!try_cudnn(Pass::input_gradient, tensors, convolution_, /*accumulate=*/false)) return false;
      deliver(tensors.input, gradients.input);
    }
    if (gradients.weight.defined()) {
      ConvolutionTensors tensors{operand(input, input_), buffer_for(gradients.weight, weight_), padded_grad};
      if (!try_cudnn(Pass::weight_gradient, tensors, convolution_, /*accumulate=*/false)) return false;
      deliver(tensors.weight, gradients.weight);
    }
    return true;
  }

 private:
  Tensor operand(const Tensor& tensor, const Shape& shape) const {
    return padded(tensor, shape, channels_last(), dtype_);
  }

  /// Where cuDNN is to write: into `result` itself if that fits.
  Tensor buffer_for(const Tensor& result, const Shape& shape) const {
    const bool fits = result.shape() == shape && result.dtype() == dtype_;
    return fits ? result : Tensor::empty(shape, channels_last(), {dtype_, Device::cuda});
  }

  static void deliver(const Tensor& buffer, const Tensor& result, Activation activation = Activation::none) {
    if (!buffer.is(result) || activation != Activation::none)
      map_into(formula_of(activation), result, corner(buffer, result.shape()));
  }

  const Convolution& convolution_;
  DType dtype_;
  Shape input_, weight_, output_;
};

/// Runs `attempt` in the operands' own dtype, or failing that in f32.
template <class Attempt>
void convolve(const Tensor& input, const Tensor& weight, const Tensor& output, const Convolution& convolution,
              Attempt attempt) {
  const auto attempt_in = [&](DType dtype) {
    return !is_8_bit(dtype) && has_native_products(dtype) &&
           attempt(PaddedConvolution(input, weight, output, convolution, dtype));
  };
  if (attempt_in(input.dtype()) || (input.dtype() != DType::f32 && attempt_in(DType::f32))) return;
  throw Error("conv2d: cuDNN has no ", is_deterministic() ? "deterministic " : "",
              "algorithm for images of shape ", input.shape(), " and a weight of shape ", weight.shape());
}

}  // namespace

void conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Convolution& convolution,
            Tensor& output) {
  convolve(input, weight, output, convolution,
           [&](const PaddedConvolution& problem) { return problem.forward(input, weight, bias, output); });
}

void conv2d_backward(const Tensor& grad, const Tensor& output, const Tensor& input, const Tensor& weight,
                     const Convolution& convolution, ConvolutionGradients& gradients) {
  const Tensor passed = convolution.activation == Activation::relu
                            ? ops::map(Formula::relu_grad, grad.dtype(), grad, output)
                            : grad;
  if (gradients.bias.defined()) {
    Tensor totals = reshape(gradients.bias, {1, -1, 1, 1});
    reduce(Reducer::sum, passed, {0, 2, 3}, totals);
  }
  convolve(input, weight, grad, convolution, [&](const PaddedConvolution& problem) {
    return problem.backward(passed, input, weight, gradients);
  });
}

}  // namespace mantissa::ops::cuda
