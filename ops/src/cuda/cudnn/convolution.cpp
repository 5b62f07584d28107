#include "cuda/cudnn/engines.h"
#include "cuda/launch/queue.h"
#include "cuda/vendors/tensor_cores.h"

#include "mantissa/core/error.h"
#include "mantissa/ops/runtime.h"

namespace mantissa::ops::cuda {
namespace {

/// cuDNN tells a layout by its strides, even those of axes of size 1, which may be anything in a packed
/// tensor.
Tensor as_channels_last(const Tensor& packed) {
  if (packed.numel() > INT32_MAX)
    throw Error("conv2d: cuDNN takes tensors of under 2^31 elements, but got the shape ", packed.shape(),
                "; use smaller batches");
  return packed.as_strided(packed.shape(), packed_strides(packed.shape(), channels_last()), 0);
}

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
    const Tensor x = operand(input, input_), w = operand(weight, weight_);
    const Tensor y = buffer_for(output, output_);
    const Tensor shift = bias.defined() ? operand(reshape(bias, {1, -1, 1, 1}), {1, output_[1], 1, 1}) : bias;
    if (!try_pass(Pass::output, x, w, y, shift)) {
      // Adding the bias to sums that are already in 16 bits would round twice.
      if (!shift.defined() || dtype_ != DType::f32 || !try_pass(Pass::output, x, w, y)) return false;
      map_into(Formula::add, y, y, shift);
    }
    // cuDNN's fast engines do not promise that their ReLU keeps NaN, which the loss scaler must see.
    deliver(y, output, convolution_.activation);
    note_kernel(weight_ == weight.shape() ? "cuDNN" : "cuDNN, padded", dtype_);
    return true;
  }

  bool backward(const Tensor& grad, const Tensor& input, const Tensor& weight,
                const ConvolutionGradients& gradients) const {
    const Tensor padded_grad = operand(grad, output_);
    if (gradients.input.defined()) {
      const Tensor buffer = buffer_for(gradients.input, input_);
      if (!try_pass(Pass::input_gradient, operand(weight, weight_), padded_grad, buffer)) return false;
      deliver(buffer, gradients.input);
    }
    if (gradients.weight.defined()) {
      // In the operands' dtype, as cuDNN's own engines write no other.
      const Tensor buffer = buffer_for(gradients.weight, weight_);
      if (!try_pass(Pass::weight_gradient, operand(input, input_), padded_grad, buffer)) return false;
      deliver(buffer, gradients.weight);
    }
    return true;
  }

 private:
  bool try_pass(Pass pass, const Tensor& first, const Tensor& second, const Tensor& result,
                const Tensor& bias = {}) const {
    Graph graph;
    const Graph::Value a = graph.input(as_channels_last(first)), b = graph.input(as_channels_last(second));
    Graph::Value sums = graph.convolve(pass, a, b, result.shape(), convolution_.window);
    if (bias.defined()) sums = graph.map(CUDNN_POINTWISE_ADD, sums, graph.input(as_channels_last(bias)));
    graph.store(sums, as_channels_last(result));
    return try_cudnn(graph);
  }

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
              "engine for images of shape ", input.shape(), " and a weight of shape ", weight.shape());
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
  if (gradients.bias.defined())
    gradients.bias = reshape(ops::reduce(Reducer::sum, passed, {0, 2, 3}, gradients.bias.dtype()), {-1});
  convolve(input, weight, grad, convolution, [&](const PaddedConvolution& problem) {
    return problem.backward(passed, input, weight, gradients);
  });
}

}  // namespace mantissa::ops::cuda
