#include "mantissa/nn/convolutions.h"

#include "mantissa/core/error.h"
#include "mantissa/nn/init.h"
#include "mantissa/nn/layers.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {
namespace {

/// The groups divide the second axis of `shape`, which lies innermost, as the kernels read it.
Tensor grouped_filters(std::string_view layer, Shape shape, int64_t groups) {
  if (groups < 1 || shape[0] % groups != 0 || shape[1] % groups != 0)
    throw Error(layer, ": cannot split ", shape[1], " and ", shape[0], " channels into ", groups, " groups");
  shape[1] /= groups;
  const Tensor filters = init::fan_in_uniform(shape, element_count(shape.slice(1, shape.size())));
  return ops::packed(filters, shape.size() == 4 ? channels_last() : Axes{0, 2, 1}, DType::f32);
}

Tensor channel_bias(bool wanted, int64_t channels, const Tensor& filters) {
  return wanted ? init::fan_in_uniform({channels}, element_count(filters.shape().slice(1, filters.rank())))
                : Tensor();
}

template <class Options>
LayerSettings& add_window(LayerSettings&& settings, const Options& options, const Tensor& bias) {
  return settings.add("stride", options.stride, 1)
      .add("padding", options.padding, 0)
      .add("dilation", options.dilation, 1)
      .add("groups", options.groups, 1)
      .add("bias", bias.defined(), true);
}

}  // namespace

Conv1d::Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel, const Options& options)
    : weight(add_parameter("weight",
                           grouped_filters("Conv1d", {out_channels, in_channels, kernel}, options.groups))),
      bias(add_parameter("bias", channel_bias(options.bias, out_channels, weight))),
      options_{options.stride, options.padding, options.dilation, options.groups, options.activation} {}

std::string Conv1d::extra_repr() const {
  return add_window(LayerSettings(weight.size(1) * options_.groups, ", ", weight.size(0),
                                  ", kernel_size=", weight.size(2)),
                    options_, bias)
      .add(options_.activation);
}

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel, const Options& options)
    : Conv2d(
          grouped_filters("Conv2d", {out_channels, in_channels, kernel.height, kernel.width}, options.groups),
          options) {}

Conv2d::Conv2d(const Tensor& filters, const Options& options)
    : weight(add_parameter("weight", ops::packed(filters, channels_last(), DType::f32))),
      bias(add_parameter("bias", channel_bias(options.bias, weight.size(0), weight))),
      options_{options.stride, options.padding, options.dilation, options.groups, options.activation} {}

std::string Conv2d::extra_repr() const {
  const Size2d kernel(weight.size(2), weight.size(3));
  return add_window(
             LayerSettings(weight.size(1) * options_.groups, ", ", weight.size(0), ", kernel_size=", kernel),
             options_, bias)
      .add(options_.activation);
}

ConvTranspose2d::ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel,
                                 const Options& options)
    : weight(add_parameter("weight", grouped_filters("ConvTranspose2d",
                                                     {in_channels, out_channels, kernel.height, kernel.width},
                                                     options.groups))),
      bias(add_parameter("bias", channel_bias(options.bias, out_channels, weight))),
      options_{options.stride, options.padding, options.output_padding, options.groups, options.dilation} {}

std::string ConvTranspose2d::extra_repr() const {
  const Size2d kernel(weight.size(2), weight.size(3));
  return add_window(
             LayerSettings(weight.size(0), ", ", weight.size(1) * options_.groups, ", kernel_size=", kernel),
             options_, bias)
      .add("output_padding", options_.output_padding, 0);
}

}  // namespace mantissa::nn
