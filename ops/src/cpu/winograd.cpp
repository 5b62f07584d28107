#include "cpu/winograd.h"

#include <array>

#include "backend.h"
#include "cpu/parallel.h"
#include "cpu/tiles.h"

namespace mantissa::ops::cpu::winograd {
namespace {

constexpr int64_t tile_side = 4, patch_side = 6, points = patch_side * patch_side, taps = 9;
/// As many output channels as one pass of simd().multiply keeps in registers.
constexpr int64_t panel_width = 64;

using Sources = std::array<const float*, points>;

Sources evenly_spaced(const float* first, int64_t stride, int64_t count) {
  Sources sources{};
  for (int64_t i = 0; i < count; ++i) sources[i] = first + i * stride;
  return sources;
}

/// The tiles of a batch of results, numbered through each image in turn.
struct Tiling {
  struct Place {
    int64_t image, top, left;
  };

  explicit Tiling(const Shape& results)
      : rows(divide_up(results[2], tile_side)),
        columns(divide_up(results[3], tile_side)),
        count(results[0] * rows * columns) {}

  Place operator[](int64_t tile) const {
    return {tile / (rows * columns), tile / columns % rows * tile_side, tile % columns * tile_side};
  }

  int64_t rows, columns, count;
};

/// For each point, a matrix of tiles by channels. Both strides are kept from being powers of two, which would
/// put all the rows in a few sets of the cache.
struct Spectra {
  Spectra(int64_t tiles, int64_t channels, int workers = 1)
      : row(channels + vector_slack), plane(tiles * row + vector_slack), memory(points * plane, workers) {}

  int64_t row, plane;
  Scratch memory;
};

/// Transforms the squares of a batch of images, which are zero past their edges.
class SquareReader {
 public:
  SquareReader(const Tensor& images, Size2d padding, WinogradStep step, int workers)
      : reader_(images, channels_last()),
        channels_(images.size(1)),
        size_(images.size(2), images.size(3)),
        padding_(padding),
        step_(step),
        zeros_(channels_),
        widened_(points * channels_, workers) {
    zeros_.claim();
  }

  void transform(Tiling::Place place, int worker, float* results, int64_t result_stride) const {
    const int64_t side = step_ == WinogradStep::input ? patch_side : tile_side;
    const int64_t top = place.top - padding_.height, left = place.left - padding_.width;
    const int64_t first = std::max<int64_t>(left, 0), end = std::min(left + side, size_.width);
    Sources sources = evenly_spaced(zeros_.of(0), 0, points);
    for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + side, size_.height); ++y) {
      const float* pixels =
          reader_.read(((place.image * size_.height + y) * size_.width + first) * channels_,
                       (end - first) * channels_, widened_.of(worker) + (y - top) * side * channels_);
      for (int64_t x = first; x < end; ++x)
        sources[(y - top) * side + x - left] = pixels + (x - first) * channels_;
    }
    simd().winograd(step_, {sources.data(), results, result_stride, channels_});
  }

 private:
  TileReader reader_;
  int64_t channels_;
  Size2d size_, padding_;
  WinogradStep step_;
  Scratch zeros_, widened_;
};

/// For each point, a matrix of `rows` by `columns` that is stored in panels of columns, so that a product
/// reads or writes one stretch of memory.
class Panels {
 public:
  Panels(int64_t row_count, int64_t column_count)
      : rows(row_count),
        columns(column_count),
        count(divide_up(columns, panel_width)),
        plane(rows * columns + vector_slack),
        memory_(points * plane) {}

  int64_t width(int64_t panel) const { return std::min(panel_width, columns - panel * panel_width); }
  float* at(int64_t point, int64_t panel, int64_t row = 0) const {
    return memory_.of(0) + point * plane + panel * panel_width * rows + row * width(panel);
  }

  /// Calls `body(panel, row)` for each, on all threads.
  template <class Body>
  void for_each_row(Body body) const {
    parallel_for(count * rows, workers_for(count * rows, points * panel_width), [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) body(i / rows, i % rows);
    });
  }

  const int64_t rows, columns, count, plane;

 private:
  Scratch memory_;
};

/// Element (row, column) of tap t is at first[row * row_stride + t * tap_stride + column].
void transform_filters(const float* first, int64_t row_stride, int64_t tap_stride, const Panels& filters) {
  filters.for_each_row([&](int64_t panel, int64_t row) {
    const Sources sources = evenly_spaced(first + row * row_stride + panel * panel_width, tap_stride, taps);
    simd().winograd(WinogradStep::filter,
                    {sources.data(), filters.at(0, panel, row), filters.plane, filters.width(panel)});
  });
}

/// Each worker takes a few tiles at a time through all three steps, while they are in its cache.
class Convolver {
 public:
  Convolver(const Tensor& input, Size2d padding, const Panels& filters, const Tensor& bias,
            Activation activation, Tensor& output)
      : filters_(filters),
        size_(output.size(2), output.size(3)),
        tiling_(output.shape()),
        workers_(workers_for(tiling_.count, filters.rows * filters.columns)),
        reader_(input, padding, WinogradStep::input, workers_),
        writer_(output, channels_last()),
        inputs_(most_tiles, filters.rows, workers_),
        sums_(most_tiles, filters.columns, workers_),
        pixels_(tile_side * tile_side * filters.columns, workers_),
        bias_(filters.columns),
        has_epilogue_(bias.defined() || activation != Activation::none),
        relu_(activation == Activation::relu) {
    bias_.claim();
    if (bias.defined()) TileReader(bias, {0}).copy(0, filters.columns, bias_.of(0));
  }

  void run() const {
    parallel_for(tiling_.count, workers_, [&](Share share) {
      const int64_t tiles = share.end - share.begin;
      const int64_t group = divide_up(tiles, divide_up(tiles, most_tiles));
      for (int64_t first = share.begin; first < share.end; first += group)
        convolve(first, std::min(group, share.end - first), share.worker);
    });
  }

 private:
  /// Enough that the filters, which come from memory, are each used many times.
  static constexpr int64_t most_tiles = 66;

  void convolve(int64_t first, int64_t tiles, int worker) const {
    float* inputs = inputs_.memory.of(worker);
    float* sums = sums_.memory.of(worker);
    for (int64_t tile = 0; tile < tiles; ++tile)
      reader_.transform(tiling_[first + tile], worker, inputs + tile * inputs_.row, inputs_.plane);
    for (int64_t point = 0; point < points; ++point) {
      for (int64_t panel = 0; panel < filters_.count; ++panel) {
        simd().multiply({.rows = tiles,
                         .vectors = filters_.width(panel) / simd().lanes,
                         .segments = 1,
                         .depth = filters_.rows,
                         .a = inputs + point * inputs_.plane,
                         .a_row = inputs_.row,
                         .a_step = 1,
                         .b = filters_.at(point, panel),
                         .b_step = filters_.width(panel),
                         .c = sums + point * sums_.plane + panel * panel_width,
                         .c_row = sums_.row});
      }
    }
    for (int64_t tile = 0; tile < tiles; ++tile)
      deliver(sums + tile * sums_.row, tiling_[first + tile], pixels_.of(worker));
  }

  void deliver(const float* sums, Tiling::Place place, float* pixels) const {
    const int64_t channels = filters_.columns;
    simd().winograd(WinogradStep::output,
                    {evenly_spaced(sums, sums_.plane, points).data(), pixels, channels, channels});
    if (has_epilogue_) simd().add_bias(pixels, tile_side * tile_side, channels, bias_.of(0), relu_);
    for (int64_t y = place.top; y < std::min(place.top + tile_side, size_.height);
         ++y, pixels += tile_side * channels) {
      writer_.write(((place.image * size_.height + y) * size_.width + place.left) * channels,
                    std::min(tile_side, size_.width - place.left) * channels, pixels);
    }
  }

  const Panels& filters_;
  Size2d size_;
  Tiling tiling_;
  int workers_;
  SquareReader reader_;
  TileWriter writer_;
  Spectra inputs_, sums_;
  Scratch pixels_, bias_;
  bool has_epilogue_, relu_;
};

}  // namespace

bool suits(const Shape& input, const Shape& weight, const Convolution& convolution) {
  // With fewer channels the transforms take longer than the products, and with fewer tiles the filters' does.
  constexpr int64_t least_channels = 48, least_tiles = 32;
  const Window& window = convolution.window;
  if (window.kernel != 3 || window.stride != 1 || window.dilation != 1 || convolution.groups != 1 ||
      std::max(window.padding.height, window.padding.width) > 2)
    return false;
  for (const int64_t channels : {weight[0], weight[1]}) {
    if (channels < least_channels || channels % vector_slack != 0) return false;
  }
  const Size2d output = window_positions("conv2d", input, window);
  const int64_t tiles = Tiling({input[0], weight[0], output.height, output.width}).count;
  // Tiles that hang over the edges must not waste more than half of the saving.
  return tiles >= least_tiles && 2 * points * tiles <= taps * input[0] * output.area();
}

void forward(const Tensor& input, const Tensor& weight, const Tensor& bias, const Convolution& convolution,
             Tensor& output) {
  const int64_t outputs = weight.size(0), inputs = weight.size(1), filter_size = taps * inputs;
  const Tensor by_output = packed(weight, channels_last(), DType::f32);
  const Scratch by_tap(weight.numel());
  const int64_t strips = filter_size / vector_slack;
  parallel_for(strips, workers_for(strips, vector_slack * outputs), [&](Share share) {
    for (int64_t first = share.begin * vector_slack; first < share.end * vector_slack; first += vector_slack)
      simd().transpose(by_output.data<float>() + first, outputs, vector_slack, filter_size,
                       by_tap.of(0) + first * outputs, outputs);
  });
  const Panels filters(inputs, outputs);
  transform_filters(by_tap.of(0), outputs, inputs * outputs, filters);
  Convolver(input, convolution.window.padding, filters, bias, convolution.activation, output).run();
}

void input_gradient(const Tensor& grad, const Tensor& weight, Size2d padding, Tensor& result) {
  // This is a convolution with the filters turned half round, which is their taps in reverse.
  const int64_t inputs = weight.size(1);
  const Panels filters(weight.size(0), inputs);
  transform_filters(packed(weight, channels_last(), DType::f32).data<float>() + (taps - 1) * inputs,
                    taps * inputs, -inputs, filters);
  Convolver(grad, {2 - padding.height, 2 - padding.width}, filters, {}, Activation::none, result).run();
}

void weight_gradient(const Tensor& grad, const Tensor& input, Size2d padding, Tensor& result) {
  // The workers share a group's tiles, and then its products, so that there is one set of totals.
  constexpr int64_t most_tiles = 128;
  const Tiling tiling(grad.shape());
  const Panels totals(grad.size(1), input.size(1));
  const int workers =
      workers_for(std::min(tiling.count, points * totals.count), totals.rows * totals.columns);
  const SquareReader grad_reader(grad, 0, WinogradStep::output_gradient, workers);
  const SquareReader input_reader(input, padding, WinogradStep::input, workers);
  const Spectra grads(most_tiles, totals.rows), inputs(most_tiles, totals.columns);
  const int64_t group = divide_up(tiling.count, divide_up(tiling.count, most_tiles));
  for (int64_t first = 0; first < tiling.count; first += group) {
    const int64_t tiles = std::min(group, tiling.count - first);
    parallel_for(tiles, workers, [&](Share share) {
      for (int64_t tile = share.begin; tile < share.end; ++tile) {
        grad_reader.transform(tiling[first + tile], share.worker, grads.memory.of(0) + tile * grads.row,
                              grads.plane);
        input_reader.transform(tiling[first + tile], share.worker, inputs.memory.of(0) + tile * inputs.row,
                               inputs.plane);
      }
    });
    parallel_for(points * totals.count, workers, [&](Share share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        const int64_t point = i / totals.count, panel = i % totals.count;
        simd().multiply({.rows = totals.rows,
                         .vectors = totals.width(panel) / simd().lanes,
                         .segments = 1,
                         .depth = tiles,
                         .a = grads.memory.of(0) + point * grads.plane,
                         .a_row = 1,
                         .a_step = grads.row,
                         .b = inputs.memory.of(0) + point * inputs.plane + panel * panel_width,
                         .b_step = inputs.row,
                         .c = totals.at(point, panel),
                         .c_row = totals.width(panel),
                         .accumulate = first > 0});
      }
    });
  }

  Tensor wide = result.dtype() == DType::f32 ? result : Tensor::empty(result.shape(), channels_last(), {});
  auto* filters = wide.mutable_data<float>();
  totals.for_each_row([&](int64_t panel, int64_t row) {
    simd().winograd(
        WinogradStep::filter_gradient,
        {evenly_spaced(totals.at(0, panel, row), totals.plane, points).data(),
         filters + row * taps * totals.columns + panel * panel_width, totals.columns, totals.width(panel)});
  });
  if (!wide.is(result)) copy(wide, result);
}

}  // namespace mantissa::ops::cpu::winograd
