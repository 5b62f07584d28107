#include "mantissa/ops/pooling.h"

#include "functions/gradient_rules.h"
#include "functions/images/window.h"

namespace mantissa {
namespace {

constexpr OpDef max_pool_def{"max_pool2d", PrecisionClass::as_is, {Role::activation}};
constexpr OpDef avg_pool_def{"avg_pool2d", PrecisionClass::as_is, {Role::activation}};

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

  Attributes attributes() const override { return detail::attributes_of(window_); }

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

detail::OpList detail::pooling_ops() { return {&max_pool_def, &avg_pool_def}; }

Tensor max_pool2d(const Tensor& images, Size2d kernel, const Pool2dOptions& options) {
  return dispatch(std::make_unique<MaxPool>(max_pool_def, kernel, options), {images});
}

Tensor avg_pool2d(const Tensor& images, Size2d kernel, const Pool2dOptions& options) {
  return dispatch(std::make_unique<AvgPool>(avg_pool_def, kernel, options), {images});
}

}  // namespace mantissa
