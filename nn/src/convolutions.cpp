#include "mantissa/nn/convolutions.h"

#include "mantissa/core/error.h"
#include "mantissa/nn/init.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {
namespace {

/// `shape` is that of one group, whose second axis this divides. That axis lies innermost, as the kernels
/// read it.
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

}  // namespace

Conv1d::Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel, const Options& options)
    : weight(add_parameter("weight",
                           grouped_filters("Conv1d", {out_channels, in_channels, kernel}, options.groups))),
      bias(add_parameter("bias", channel_bias(options.bias, out_channels, weight))),
      options_{options.stride, options.padding, options.dilation, options.groups, options.activation} {}

ConvTranspose2d::ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel,
                                 const Options& options)
    : weight(add_parameter("weight", grouped_filters("ConvTranspose2d",
                                                     {in_channels, out_channels, kernel.height, kernel.width},
                                                     options.groups))),
      bias(add_parameter("bias", channel_bias(options.bias, out_channels, weight))),
      options_{options.stride, options.padding, options.output_padding, options.groups, options.dilation} {}

}  // namespace mantissa::nn
