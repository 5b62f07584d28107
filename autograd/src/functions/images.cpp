#include "mantissa/autograd/functions/images.h"

#include "gradient_rules.h"
#include "product.h"

#include "mantissa/ops/convolution.h"
#include "mantissa/ops/pooling.h"

namespace mantissa {
namespace {

constexpr OpDef conv2d_def{
    "conv2d", PrecisionClass::lower, {Role::activation, Role::weight, Role::bias}, detail::is_product};
constexpr OpDef max_pool_def{"max_pool2d", PrecisionClass::as_is, {Role::activation}};
constexpr OpDef avg_pool_def{"avg_pool2d", PrecisionClass::as_is, {Role::activation}};

Attributes attributes_of(const ops::Window& window) {
  const auto pair = [](Size2d size) { return Dims{size.height, size.width}; };
  return {{"kernel", pair(window.kernel)},
          {"stride", pair(window.stride)},
          {"padding", pair(window.padding)},
          {"dilation", pair(window.dilation)}};
}

class ConvolutionKernels final : public detail::Bilinear {
 public:
  ConvolutionKernels(const Shape& images, const Shape& filters, const Shape& output,
                     const ops::Convolution& convolution)
      : Bilinear(images, filters, output), convolution_(convolution) {}

  // These kernels take no scales, so their rounded operands come in f32. The groups divide the channels of
  // images, and the first axis of filters.
  Factors factors() const override {
    const auto summed_by = [&](int axis, int grouped_axis) {
      return Factor{{axis, 1 - axis, grouped_axis, convolution_.groups}, /*scale_apart=*/false};
    };
    return {summed_by(1, 1), summed_by(1, 0), summed_by(1, 1),
            summed_by(0, 0), summed_by(0, 1), /*result_axis=*/1};
  }

  Tensor output(const Quantized& input, const Quantized& weight, DType dtype, const Tensor& bias,
                Activation activation) const override {
    return ops::conv2d(input.values, weight.values, bias,
                       {convolution_.window, convolution_.groups, activation}, dtype);
  }
  Tensor input_gradient(const Quantized& grad, const Quantized& weight, DType dtype) const override {
    return gradients(grad.values, {}, {}, weight.values, {.input = dtype}).input;
  }
  Tensor weight_gradient(const Quantized& grad, const Quantized& input, DType dtype) const override {
    return gradients(grad.values, {}, input.values, {}, {.weight = dtype}).weight;
  }

  std::optional<Gradients> fused_gradients(const Tensor& grad, const Tensor& activated, const Tensor& input,
                                           const Tensor& weight,
                                           const GradientDTypes& wanted) const override {
    ops::ConvolutionGradients found =
        gradients(grad, activated, input, weight, {wanted[0], wanted[1], wanted[2]});
    return Gradients{std::move(found.input), std::move(found.weight), std::move(found.bias)};
  }

 private:
  ops::ConvolutionGradients gradients(const Tensor& grad, const Tensor& activated, const Tensor& input,
                                      const Tensor& weight, const ops::WantedGradients& wanted) const {
    // Of an operand that no wanted gradient reads, the kernel needs only the shape.
    const auto or_blank = [&](const Tensor& operand, const Shape& shape) {
      return operand.defined()
                 ? operand
                 : Tensor::empty({}, grad.options()).as_strided(shape, Strides::filled(4, 0), 0);
    };
    const Activation activation = activated.defined() ? Activation::relu : Activation::none;
    return ops::conv2d_backward(grad, activated, or_blank(input, input_shape), or_blank(weight, weight_shape),
                                {convolution_.window, convolution_.groups, activation}, wanted);
  }

  ops::Convolution convolution_;
};

class Conv2d final : public detail::ProductOp {
 public:
  explicit Conv2d(const Conv2dOptions& options)
      : ProductOp(conv2d_def, options.activation),
        convolution_{
            .window = {.stride = options.stride, .padding = options.padding, .dilation = options.dilation},
            .groups = options.groups} {}

  void validate(Inputs inputs) override {
    const Tensor& images = inputs[0];
    const Tensor& weight = inputs[1];
    const int64_t groups = convolution_.groups;
    if (weight.rank() != 4 || weight.numel() == 0) {
      throw Error("conv2d: the weight must be [out, in / groups, height, width], but its shape is ",
                  weight.shape());
    }
    if (groups < 1 || weight.size(0) % groups != 0) {
      throw Error("conv2d: cannot split ", weight.size(0), " filters into ", groups, " groups");
    }
    convolution_.window.kernel = {weight.size(2), weight.size(3)};
    const Size2d size = ops::window_positions(name(), images.shape(), convolution_.window);
    if (images.size(1) != weight.size(1) * groups) {
      throw Error("conv2d: a weight of shape ", weight.shape(),
                  groups > 1 ? concat(" in ", groups, " groups") : "", " needs images of ",
                  weight.size(1) * groups, " channels, but their shape is ", images.shape());
    }
    detail::check_bias(name(), weight, inputs[2]);
    const Shape output{images.size(0), weight.size(0), size.height, size.width};
    use(std::make_shared<ConvolutionKernels>(images.shape(), weight.shape(), output, convolution_));
  }

  Attributes attributes() const override {
    Attributes all = attributes_of(convolution_.window);
    all.insert({{"groups", convolution_.groups}, {"relu", has_relu()}});
    return all;
  }

 private:
  ops::Convolution convolution_;
};

class Pool : public Primitive {
 public:
  Pool(const OpDef& def, Size2d kernel, const Pool2dOptions& options)
      : Primitive(def), window_{kernel, options.stride.value_or(kernel), options.padding} {}

  void validate(Inputs inputs) override {
    ops::window_positions(name(), inputs[0].shape(), window_);
    if (2 * window_.padding.height > window_.kernel.height ||
        2 * window_.padding.width > window_.kernel.width) {
      throw Error(name(), ": the padding ", window_.padding, " is more than half the kernel size ",
                  window_.kernel);
    }
  }

  Attributes attributes() const override { return attributes_of(window_); }

 protected:
  const ops::Window& window() const { return window_; }

 private:
  ops::Window window_;
};

/// Where each maximum lies in its row-major image.
Tensor winning_places(const Tensor& winners, const ops::Window& window, int64_t width) {
  const auto starts = [&](int axis, int64_t stride, int64_t padding) {
    return arange(winners.size(axis), {DType::i64, winners.device()}) * stride - padding;
  };
  const Tensor tap = cast(winners, DType::i64);
  const Tensor down = cast((tap + 0.5) / window.kernel.width, DType::i64);
  return (unsqueeze(starts(2, window.stride.height, window.padding.height), 1) + down) * width +
         starts(3, window.stride.width, window.padding.width) + tap - down * window.kernel.width;
}

class MaxPool final : public Pool {
 public:
  using Pool::Pool;

  Tensor forward(Forward& call) override {
    ops::MaxPooled pooled = ops::max_pool2d(call.input(0), window());
    call.save({pooled.winners});
    return std::move(pooled.output);
  }

  void backward(Backward& call) override {
    const auto pick = [winners = call.saved(0), window = window()](const Tensor& images) {
      const Tensor places = flatten(winning_places(winners, window, images.size(3)), 2);
      return reshape(gather(flatten(images, 2), 2, places), winners.shape());
    };
    const auto put_back = [winners = call.saved(0), window = window(),
                           shape = call.input_shape(0)](const Tensor& grad) {
      return ops::max_pool2d_backward(grad, winners, shape, window);
    };
    call.set_grad(0, detail::linear_gradient(call, pick, put_back));
  }
};

class AvgPool final : public Pool {
 public:
  using Pool::Pool;

  Tensor forward(Forward& call) override { return ops::avg_pool2d(call.input(0), window()); }

  void backward(Backward& call) override {
    const auto average = [window = window()](const Tensor& images) {
      return ops::avg_pool2d(images, window);
    };
    const auto spread = [window = window(), shape = call.input_shape(0)](const Tensor& grad) {
      return ops::avg_pool2d_backward(grad, shape, window);
    };
    call.set_grad(0, detail::linear_gradient(call, average, spread));
  }
};

}  // namespace

detail::OpList detail::image_ops() { return {&conv2d_def, &max_pool_def, &avg_pool_def}; }

Tensor conv2d(const Tensor& images, const Tensor& weight, const Tensor& bias, const Conv2dOptions& options) {
  if (options.activation == Activation::gelu) {
    Conv2dOptions plain = options;
    plain.activation = Activation::none;
    return gelu(conv2d(images, weight, bias, plain));
  }
  return dispatch(std::make_unique<Conv2d>(options), {images, weight, bias});
}

Tensor max_pool2d(const Tensor& images, Size2d kernel, const Pool2dOptions& options) {
  return dispatch(std::make_unique<MaxPool>(max_pool_def, kernel, options), {images});
}

Tensor avg_pool2d(const Tensor& images, Size2d kernel, const Pool2dOptions& options) {
  return dispatch(std::make_unique<AvgPool>(avg_pool_def, kernel, options), {images});
}

}  // namespace mantissa
