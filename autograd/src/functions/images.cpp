#include "mantissa/autograd/functions/images.h"

#include "families.h"
#include "product_operands.h"

#include "mantissa/ops/convolution.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/pooling.h"
#include "mantissa/ops/reduce.h"

namespace mantissa {
namespace {

constexpr OpDef conv2d_def{
    "conv2d", PrecisionClass::lower, {Role::activation, Role::weight, Role::bias}, detail::product};
constexpr OpDef max_pool_def{"max_pool2d", PrecisionClass::as_is, {Role::activation}};
constexpr OpDef avg_pool_def{"avg_pool2d", PrecisionClass::as_is, {Role::activation}};

Attributes attributes_of(const ops::Window& window) {
  const auto pair = [](Size2d size) { return Dims{size.height, size.width}; };
  return {{"kernel", pair(window.kernel)},
          {"stride", pair(window.stride)},
          {"padding", pair(window.padding)},
          {"dilation", pair(window.dilation)}};
}

class Conv2d final : public Op {
 public:
  explicit Conv2d(const Conv2dOptions& options)
      : Op(conv2d_def),
        convolution_{
            .window = {.stride = options.stride, .padding = options.padding, .dilation = options.dilation},
            .groups = options.groups,
            .activation = options.activation} {}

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
    ops::window_positions(name(), images.shape(), convolution_.window);
    if (images.size(1) != weight.size(1) * groups) {
      throw Error("conv2d: a weight of shape ", weight.shape(),
                  groups > 1 ? concat(" in ", groups, " groups") : "", " needs images of ",
                  weight.size(1) * groups, " channels, but their shape is ", images.shape());
    }
    detail::check_bias(name(), weight, inputs[2]);
  }

  Tensor forward(Forward& call) override {
    if (call.rounder().rounding() != nullptr) return rounded_forward(call);
    Tensor output = ops::conv2d(call.input(0), call.input(1), call.input(2), convolution_, call.dtype());
    call.save({detail::only_if(is_activated(), output), call.input(0), call.input(1)});
    return output;
  }

  void backward(Backward& call) override {
    if (call.rounder().rounding() != nullptr) return rounded_backward(call);
    const auto wanted = [&](size_t input) {
      return call.needs_grad(input) ? std::optional(call.grad_dtype(input)) : std::nullopt;
    };
    auto [input, weight, bias] =
        ops::conv2d_backward(call.grad(), call.saved(0), call.saved(1), call.saved(2), convolution_,
                             {wanted(0), wanted(1), wanted(2)});
    call.set_grad(0, std::move(input));
    call.set_grad(1, std::move(weight));
    call.set_grad(2, std::move(bias));
  }

  Attributes attributes() const override {
    Attributes all = attributes_of(convolution_.window);
    all.insert(
        {{"groups", Dims{convolution_.groups}}, {"relu", detail::relu_attribute(convolution_.activation)}});
    return all;
  }

 private:
  bool is_activated() const { return convolution_.activation != Activation::none; }
  ops::Convolution with_activation(Activation activation) const {
    return {convolution_.window, convolution_.groups, activation};
  }

  // A convolution's kernels take no scales, so its rounded operands come in f32. The groups divide the
  // channels of images, and the first axis of filters.
  Factor images_summed_by(int axis) const {
    return {{axis, 1 - axis, 1, convolution_.groups}, /*scale_apart=*/false};
  }
  Factor filters_summed_by(int axis) const {
    return {{axis, 1 - axis, 0, convolution_.groups}, /*scale_apart=*/false};
  }

  Tensor rounded_forward(Forward& call) const {
    const auto operands = detail::forward_operands(call, call.input(0), call.input(1), images_summed_by(1),
                                                   filters_summed_by(1));
    Tensor output =
        call.rounder().result(Site::forward_output, call.dtype(), 1, convolution_.activation,
                              [&](DType dtype, Activation activation) {
                                return ops::conv2d(operands.first.values, operands.second.values,
                                                   call.input(2), with_activation(activation), dtype);
                              });
    call.save({detail::only_if(is_activated(), output)});
    return output;
  }

  /// Each gradient has operands of its own, and so a call of its own, which needs only the third tensor's
  /// shape.
  void rounded_backward(Backward& call) const {
    const Tensor grad =
        is_activated() ? ops::map(ops::Formula::relu_grad, call.grad().dtype(), call.grad(), call.saved(4))
                       : call.grad();
    const ops::Convolution plain = with_activation(Activation::none);
    const auto shaped_as = [&](size_t input) {
      return Tensor::empty({}, {DType::f32, grad.device()})
          .as_strided(call.input_shape(input), Strides::filled(4, 0), 0);
    };
    const auto set_grad = [&](size_t input, Site site, auto product) {
      call.set_grad(input, call.rounder().result(site, call.grad_dtype(input), 1, Activation::none, product));
    };
    detail::GradientOperands operands(call, grad);
    if (call.needs_grad(0)) {
      const auto pair = operands.for_input(images_summed_by(1), filters_summed_by(0));
      set_grad(0, Site::input_gradient_result, [&](DType dtype, Activation) {
        return ops::conv2d_backward(pair.first.values, {}, shaped_as(0), pair.second.values, plain,
                                    {.input = dtype})
            .input;
      });
    }
    if (call.needs_grad(1)) {
      const auto pair = operands.for_weight(images_summed_by(0));
      set_grad(1, Site::weight_gradient_result, [&](DType dtype, Activation) {
        return ops::conv2d_backward(pair.first.values, {}, pair.second.values, shaped_as(1), plain,
                                    {.weight = dtype})
            .weight;
      });
    }
    if (call.needs_grad(2))
      call.set_grad(2,
                    ops::reshape(ops::reduce(ops::Reducer::sum, grad, {0, 2, 3}, call.grad_dtype(2)), {-1}));
  }

  ops::Convolution convolution_;
};

class Pool : public Op {
 public:
  Pool(const OpDef& def, Size2d kernel, const Pool2dOptions& options)
      : Op(def), window_{kernel, options.stride.value_or(kernel), options.padding} {}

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

class MaxPool final : public Pool {
 public:
  using Pool::Pool;

  Tensor forward(Forward& call) override {
    ops::MaxPooled pooled = ops::max_pool2d(call.input(0), window());
    call.save({pooled.winners});
    return std::move(pooled.output);
  }

  void backward(Backward& call) override {
    call.set_grad(0, ops::max_pool2d_backward(call.grad(), call.saved(0), call.input_shape(0), window()));
  }
};

class AvgPool final : public Pool {
 public:
  using Pool::Pool;

  Tensor forward(Forward& call) override { return ops::avg_pool2d(call.input(0), window()); }

  void backward(Backward& call) override {
    call.set_grad(0, ops::avg_pool2d_backward(call.grad(), call.input_shape(0), window()));
  }
};

}  // namespace

detail::OpList detail::image_ops() { return {&conv2d_def, &max_pool_def, &avg_pool_def}; }

Tensor conv2d(const Tensor& images, const Tensor& weight, const Tensor& bias, const Conv2dOptions& options) {
  return dispatch(std::make_unique<Conv2d>(options), {images, weight, bias});
}

Tensor max_pool2d(const Tensor& images, Size2d kernel, const Pool2dOptions& options) {
  return dispatch(std::make_unique<MaxPool>(max_pool_def, kernel, options), {images});
}

Tensor avg_pool2d(const Tensor& images, Size2d kernel, const Pool2dOptions& options) {
  return dispatch(std::make_unique<AvgPool>(avg_pool_def, kernel, options), {images});
}

}  // namespace mantissa
