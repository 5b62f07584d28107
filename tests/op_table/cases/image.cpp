#include <algorithm>
#include <numeric>
#include <random>

#include "op_table/table.h"
#include "support/checks.h"

namespace mantissa::test {
namespace {

struct Sliding {
  Size2d kernel, stride, padding, dilation = 1;

  Shape output(const Shape& images, int64_t channels) const {
    return {images[0], channels,
            (images[2] + 2 * padding.height - dilation.height * (kernel.height - 1) - 1) / stride.height + 1,
            (images[3] + 2 * padding.width - dilation.width * (kernel.width - 1) - 1) / stride.width + 1};
  }

  /// Calls `visit(value, tap)` for each pixel of one channel that lies under the window at `place`.
  template <class Visit>
  void for_each_tap(const Array& images, const Index& place, int64_t channel, Visit visit) const {
    const int64_t height = images.shape[2];
    const int64_t width = images.shape[3];
    const double* plane = &images.values[(place[0] * images.shape[1] + channel) * height * width];
    for (int64_t row = 0; row < kernel.height; ++row) {
      for (int64_t column = 0; column < kernel.width; ++column) {
        const int64_t y = place[2] * stride.height - padding.height + row * dilation.height;
        const int64_t x = place[3] * stride.width - padding.width + column * dilation.width;
        if (y >= 0 && y < height && x >= 0 && x < width)
          visit(plane[y * width + x], row * kernel.width + column);
      }
    }
  }
};

void add_convolution(Table& table, const Shape& images, int64_t filters, Size2d kernel, bool has_bias,
                     const Conv2dOptions& options) {
  const int64_t depth = images[1] / options.groups;
  std::vector<Input> inputs{{images}, {{filters, depth, kernel.height, kernel.width}}};
  if (has_bias) inputs.push_back({{filters}});
  const Sliding window{kernel, options.stride, options.padding, options.dilation};
  const auto reference = [=](const Arrays& a) {
    return generate(window.output(images, filters), [&](const Index& i) {
      const int64_t group = i[1] / (filters / options.groups);
      double sum = has_bias ? a[2]({i[1]}) : 0;
      for (int64_t c = 0; c < depth; ++c) {
        const double* weights = &a[1].values[(i[1] * depth + c) * kernel.area()];
        window.for_each_tap(a[0], i, group * depth + c,
                            [&](double value, int64_t tap) { sum += value * weights[tap]; });
      }
      return activated(options.activation, sum);
    });
  };
  table.cases.push_back(
      {"conv2d", inputs, Result::floating_only,
       [=](const Tensors& t) { return conv2d(t[0], t[1], has_bias ? t[2] : Tensor(), options); }, reference});
}

void add_conv1d(Table& table, const Shape& x, const Shape& weight, const Conv1dOptions& options) {
  const Sliding window{{1, weight[2]}, {1, options.stride}, {0, options.padding}, {1, options.dilation}};
  const auto reference = [=](const Arrays& a) {
    const Array row{{x[0], x[1], 1, x[2]}, a[0].values};
    return generate({x[0], weight[0], window.output(row.shape, 1)[3]}, [&](const Index& i) {
      double sum = a[2]({i[1]});
      for (int64_t c = 0; c < weight[1]; ++c) {
        window.for_each_tap(row, {i[0], 0, 0, i[2]}, i[1] / (weight[0] / options.groups) * weight[1] + c,
                            [&](double value, int64_t tap) {
                              sum += value * a[1]({i[1], c, tap});
                            });
      }
      return sum;
    });
  };
  table.cases.push_back({"conv1d",
                         {{x}, {weight}, {{weight[0]}}},
                         Result::floating_only,
                         [=](const Tensors& t) { return conv1d(t[0], t[1], t[2], options); },
                         reference});
}

/// Each input pixel stamps the filters on the output.
void add_transposed(Table& table, const Shape& images, const Shape& weight, bool has_bias, Size2d size,
                    const ConvTranspose2dOptions& options) {
  const Shape output{images[0], weight[1] * options.groups, size.height, size.width};
  std::vector<Input> inputs{{images}, {weight}};
  if (has_bias) inputs.push_back({{output[1]}});
  const auto reference = [=](const Arrays& a) {
    Array result = generate(output, [&](const Index& i) { return has_bias ? a[2]({i[1]}) : 0; });
    for_each_index(images, [&](const Index& i) {
      for_each_index(weight.slice(1, 4), [&](const Index& k) {
        const int64_t channel = i[1] / (images[1] / options.groups) * weight[1] + k[0];
        const int64_t y =
            i[2] * options.stride.height + k[1] * options.dilation.height - options.padding.height;
        const int64_t x = i[3] * options.stride.width + k[2] * options.dilation.width - options.padding.width;
        if (y >= 0 && y < size.height && x >= 0 && x < size.width)
          result.values[((i[0] * output[1] + channel) * size.height + y) * size.width + x] +=
              a[0](i) * a[1]({i[1], k[0], k[1], k[2]});
      });
    });
    return result;
  };
  // cuDNN writes these sums in the operands' dtype, before the bias can be added.
  const int inner_roundings = has_bias && device() == Device::cuda ? 1 : 0;
  table.cases.push_back(
      {"conv_transpose2d", inputs, Result::floating_only,
       [=](const Tensors& t) { return conv_transpose2d(t[0], t[1], has_bias ? t[2] : Tensor(), options); },
       reference, inner_roundings});
}

void add_other_convolutions(Table& table) {
  add_conv1d(table, {2, 3, 9}, {4, 3, 3}, {.padding = 1});
  add_conv1d(table, {1, 4, 11}, {6, 2, 2}, {.stride = 2, .padding = 2, .dilation = 3, .groups = 2});
  add_transposed(table, {2, 3, 2, 3}, {3, 2, 2, 2}, true, {4, 6}, {.stride = 2});
  add_transposed(table, {1, 2, 3, 2}, {2, 3, 4, 4}, false, {6, 4}, {.stride = 2, .padding = 1});
  add_transposed(table, {2, 5, 1, 1}, {5, 2, 3, 3}, true, 3, {});
  add_transposed(
      table, {1, 4, 2, 3}, {4, 1, 2, 3}, true, {8, 5},
      {.stride = {3, 1}, .padding = {0, 0}, .output_padding = {2, 0}, .groups = 2, .dilation = {2, 1}});
  add_transposed(table, {0, 2, 2, 2}, {2, 1, 2, 2}, true, 3, {});

  const Tensor images = ones({1, 2, 3, 3}), weight = ones({2, 1, 2, 2});
  const auto refuse = [&](const char* message, const std::function<void()>& call) {
    table.refusals.push_back({call, message});
  };
  refuse("conv1d: a weight of shape [1, 3, 2] needs an input of shape [batch, 3, length]", [] {
    conv1d(ones({1, 2, 5}), ones({1, 3, 2}));
  });
  refuse("conv_transpose2d: a weight of shape [1, 2, 2, 2] needs images of shape [batch, 1,",
         [=] { conv_transpose2d(images, transpose(weight, 0, 1)); });
  refuse("the output padding 1x1 must be from 0 to less than the stride 1x1",
         [=] { conv_transpose2d(images, weight, {}, {.output_padding = 1}); });
  refuse("conv_transpose2d: the padding 2x2 leaves no output",
         [=] { conv_transpose2d(images, weight, {}, {.padding = 2}); });
}

void add_pools(Table& table, const Shape& images, Size2d kernel, const Pool2dOptions& options = {}) {
  const Sliding window{kernel, options.stride.value_or(kernel), options.padding};
  const auto pooled = [=](double (*pool)(const std::vector<double>&, double area)) {
    return [=](const Arrays& a) {
      return generate(window.output(images, images[1]), [&](const Index& i) {
        std::vector<double> taps;
        window.for_each_tap(a[0], i, i[1], [&](double value, int64_t) { taps.push_back(value); });
        return pool(taps, static_cast<double>(kernel.area()));
      });
    };
  };
  table.cases.push_back(
      {"max_pool2d",
       {{images, Values::distinct}},
       Result::floating_only,
       [=](const Tensors& t) { return max_pool2d(t[0], kernel, options); },
       pooled([](const std::vector<double>& taps, double) { return std::ranges::max(taps); })});
  table.cases.push_back({"avg_pool2d",
                         {{images, Values::distinct}},
                         Result::floating_only,
                         [=](const Tensors& t) { return avg_pool2d(t[0], kernel, options); },
                         pooled([](const std::vector<double>& taps, double area) {
                           return std::accumulate(taps.begin(), taps.end(), 0.0) / area;
                         })});
}

/// The direct kernels work in whole vectors, so their edge cases are in the remainders of every size.
void add_random_direct_convolutions(Table& table) {
  std::mt19937 random(3);
  const auto from = [&](int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random()) % (most - least + 1);
  };
  for (int i = 0; i < 24; ++i) {
    const Size2d kernel{from(1, 4), from(1, 5)};
    const Shape images{from(1, 3), from(1, 8), kernel.height + from(0, 5), kernel.width + from(0, 20)};
    const Conv2dOptions options{.padding = {from(0, 3), from(0, 3)},
                                .activation = i % 2 == 0 ? Activation::relu : Activation::none};
    add_convolution(table, images, from(1, i % 3 == 0 ? 32 : 7), kernel, i % 4 != 0, options);
  }
}

void add_image_refusals(Table& table) {
  const Tensor images = ones({1, 4, 5, 5});
  table.refusals.insert(
      table.refusals.end(),
      {
          {[=] {
             conv2d(images, ones({2, 3, 3, 3}));
           },
           "conv2d: a weight of shape [2, 3, 3, 3] needs images of 3 channels, but their shape is [1, 4, 5, "
           "5]"},
          {[=] {
             conv2d(images, ones({2, 4, 3}));
           },
           "conv2d: the weight must be [out, in / groups, height, width]"},
          {[=] {
             conv2d(images, ones({2, 4, 7, 3}));
           },
           "conv2d: a window of 7x3 does not fit images that are 5x5"},
          {[=] {
             conv2d(images, ones({3, 2, 3, 3}), {}, {.groups = 2});
           },
           "conv2d: cannot split 3 filters into 2 groups"},
          {[=] {
             conv2d(images, ones({2, 4, 3, 3}), {}, {.stride = 0});
           },
           "conv2d: the stride must be from 1"},
          {[=] {
             conv2d(images, ones({2, 4, 3, 3}), ones({4}));
           },
           "needs a bias of shape [2], but got [4]"},
          {[] {
             max_pool2d(ones({4, 5, 5}), 2);
           },
           "max_pool2d: needs images of shape [batch, channels, height, width], but got [4, 5, 5]"},
          {[=] { avg_pool2d(images, 2, {.padding = 2}); },
           "avg_pool2d: the padding 2x2 is more than half the kernel size 2x2"},
      });
}

}  // namespace

void add_image_cases(Table& table) {
  constexpr Activation relu = Activation::relu;
  add_convolution(table, {4, 3, 32, 32}, 6, 5, true, {.activation = relu});
  add_convolution(table, {5, 6, 14, 14}, 16, 5, true, {.activation = relu});
  add_convolution(table, {2, 1, 4, 5}, 2, 3, true, {.padding = 1});
  add_convolution(table, {0, 2, 4, 4}, 3, 3, true, {});
  add_random_direct_convolutions(table);
  // These go to oneDNN.
  add_convolution(table, {2, 3, 7, 6}, 4, {3, 2}, true, {.stride = {2, 1}, .padding = {1, 0}});
  add_convolution(table, {1, 2, 8, 8}, 3, 3, false, {.padding = 2, .dilation = {2, 3}, .activation = relu});
  add_convolution(table, {2, 6, 5, 5}, 4, 3, true, {.groups = 2});
  add_convolution(table, {2, 4, 5, 5}, 8, 3, true, {.stride = 2, .padding = 1, .groups = 4});
  add_convolution(table, {1, 19, 4, 4}, 5, 1, false, {});
  add_convolution(table, {3, 16, 7, 7}, 32, 3, true, {.padding = 1, .activation = relu});
  add_other_convolutions(table);

  add_pools(table, {2, 3, 5, 6}, 2);
  add_pools(table, {1, 2, 7, 6}, 3, {.stride = 2, .padding = 1});
  add_pools(table, {1, 19, 4, 5}, {2, 3}, {.stride = 1, .padding = {0, 1}});
  add_pools(table, {1, 16, 5, 5}, 2, {.stride = 3});
  add_pools(table, {2, 8, 5, 4}, 3, {.stride = 2, .padding = 1});
  add_pools(table, {1, 17, 4, 4}, 2);
  add_pools(table, {2, 19, 5, 7}, {2, 3});
  add_pools(table, {2, 3, 7, 7}, 3);
  add_pools(table, {1, 5, 4, 4}, 2, {.stride = 1});
  add_pools(table, {0, 2, 4, 4}, 2);
  add_pools(table, {23, 6, 28, 28}, 2);
  add_image_refusals(table);
}

}  // namespace mantissa::test
