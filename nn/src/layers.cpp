#include "mantissa/nn/layers.h"

#include "mantissa/core/error.h"
#include "mantissa/core/view.h"
#include "mantissa/nn/init.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {
namespace {

int64_t fan_in(const Shape& weight) { return element_count(weight.slice(1, weight.size())); }

Tensor initial_weight(const Shape& shape) { return init::fan_in_uniform(shape, fan_in(shape)); }

Tensor initial_bias(bool wanted, const Tensor& weight) {
  return wanted ? init::fan_in_uniform({weight.size(0)}, fan_in(weight.shape())) : Tensor();
}

Tensor initial_filters(int64_t in_channels, int64_t out_channels, Size2d kernel, int64_t groups) {
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    throw Error("Conv2d: cannot split ", in_channels, " input and ", out_channels, " output channels into ",
                groups, " groups");
  }
  return initial_weight({out_channels, in_channels / groups, kernel.height, kernel.width});
}

}  // namespace

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel, const Options& options)
    : Conv2d(initial_filters(in_channels, out_channels, kernel, options.groups), options) {}

Conv2d::Conv2d(const Tensor& filters, const Options& options)
    : weight(add_parameter("weight", ops::packed(filters, channels_last(), DType::f32))),
      bias(add_parameter("bias", initial_bias(options.bias, weight))),
      options_{options.stride, options.padding, options.dilation, options.groups, options.activation} {}

std::string Conv2d::extra_repr() const {
  const Size2d kernel(weight.size(2), weight.size(3));
  return LayerSettings(weight.size(1) * options_.groups, ", ", weight.size(0), ", kernel_size=", kernel)
      .add("stride", options_.stride, 1)
      .add("padding", options_.padding, 0)
      .add("dilation", options_.dilation, 1)
      .add("groups", options_.groups, 1)
      .add("bias", bias.defined(), true)
      .add(options_.activation);
}

Embedding::Embedding(int64_t rows, int64_t width, const Options& options)
    : weight(add_parameter("weight", init::normal({rows, width}, 0, 1))), options_(options) {
  if (const auto row = options.padding_idx) ops::copy(ops::number(0), view::slice(weight, 0, *row, *row + 1));
}

std::string Embedding::extra_repr() const {
  const auto& row = options_.padding_idx;
  return concat(weight.size(0), ", ", weight.size(1), row ? concat(", padding_idx=", *row) : "");
}

std::string Dropout::extra_repr() const { return concat("p=", probability_); }

}  // namespace mantissa::nn
