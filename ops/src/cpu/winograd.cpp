#include "cpu/winograd.h"

#include "backend.h"
#include "cpu/winograd_tiles.h"

namespace mantissa::ops::cpu::winograd {
namespace {

/// Element (row, column) of tap t is at first[row * row_stride + t * tap_stride + column], with slack.
void transform_filters(const float* first, int64_t kernel, int64_t row_stride, int64_t tap_stride,
                       const Panels& filters) {
  parallel_for(filters.rows, workers_for(filters.rows, points * filters.columns), [&](Share share) {
    for (int64_t panel = 0; panel < filters.count; ++panel) {
      WinogradRun run{.step = WinogradStep::filter,
                      .kernel = kernel,
                      .squares = share.end - share.begin,
                      .channels = filters.width(panel),
                      .source_column = tap_stride,
                      .source_square = row_stride,
                      .results = filters.at(0, panel, share.begin),
                      .result_row = patch_side * filters.plane,
                      .result_column = filters.plane,
                      .result_square = filters.width(panel)};
      for (int64_t y = 0; y < kernel; ++y)
        run.sources[y] =
            first + share.begin * row_stride + y * kernel * tap_stride + panel * Panels::full_width;
      simd().winograd(run);
    }
  });
}

/// The filters as channels-last floats, followed by zeros for the three more that transpose() may read.
struct WideFilters : Scratch {
  explicit WideFilters(const Tensor& weight) : Scratch(weight.numel() + padding(weight)) {
    const TileReader reader(weight, channels_last());
    parallel_for(weight.numel(), workers_for(weight.numel(), 1), [&](Share share) {
      reader.copy(share.begin, share.end - share.begin, of(0) + share.begin);
    });
    std::fill_n(of(0) + weight.numel(), padding(weight) + vector_slack, 0.0F);
  }

  static int64_t padding(const Tensor& weight) { return 3 * weight.numel() / weight.size(0); }
};

/// Each worker takes a group of tiles through all three steps, while they are in its cache.
class Convolver {
 public:
  Convolver(const Tensor& input, int64_t kernel, Size2d padding, const Panels& filters, const Tensor& bias,
            Activation activation, Tensor& output)
      : filters_(filters),
        size_(output.size(2), output.size(3)),
        tiling_(output.shape(), kernel),
        workers_(workers_for(tiling_.count, filters.rows * filters.columns)),
        groups_(round_up(divide_up(tiling_.count, group_size(filters.rows, filters.columns, 60)), workers_)),
        group_(divide_up(tiling_.count, groups_)),
        line_(tiling_.longest_run * tiling_.side * filters.columns + vector_slack),
        reader_(input, tiling_, padding, WinogradStep::input, workers_),
        writer_(output, channels_last()),
        inputs_(group_, filters.rows, workers_),
        sums_(group_, filters.columns, workers_),
        pixels_(tiling_.side * line_, workers_),
        bias_(filters.columns),
        has_epilogue_(bias.defined() || activation != Activation::none),
        relu_(activation == Activation::relu) {
    bias_.claim();
    if (bias.defined()) TileReader(bias, {0}).copy(0, filters.columns, bias_.of(0));
  }

  void run() const {
    parallel_claims(divide_up(tiling_.count, group_), workers_, [&](int64_t group, int worker) {
      convolve({tiling_, group * group_, std::min((group + 1) * group_, tiling_.count)}, worker);
    });
  }

 private:
  void convolve(const TileGroup& group, int worker) const {
    reader_.transform(group, {0, group.end - group.begin, worker}, inputs_, worker);
    for (int64_t point = 0; point < points; ++point) {
      for (int64_t panel = 0; panel < filters_.count; ++panel)
        multiply(group.needing(point), point, panel, worker);
    }
    tiling_.for_each_run(group.begin, group.end, [&](const Tiling::Run& at, int64_t tile) {
      deliver(sums_.at(worker, 0), group.slots_from(tile), at, pixels_.of(worker));
    });
  }

  void multiply(TileGroup::Slots slots, int64_t point, int64_t panel, int worker) const {
    VectorProduct product{.rows = slots.count,
                          .vectors = filters_.width(panel) / simd().lanes,
                          .segments = 1,
                          .depth = filters_.rows,
                          .a = inputs_.at(worker, point, slots.first),
                          .a_row = inputs_.row,
                          .a_step = 1,
                          .b = filters_.at(point, panel),
                          .b_step = filters_.width(panel),
                          .c = sums_.at(worker, point, slots.first) + panel * Panels::full_width,
                          .c_row = sums_.row};
    if (filters_leave_cache(filters_.rows, filters_.columns)) {
      product.upcoming[0] = {filters_.at(point, panel, filters_.rows), filters_.rows * filters_.width(panel)};
      product.upcoming[1] = inputs_.part(worker, point + 1, panel, filters_.count);
    }
    simd().multiply(product);
  }

  /// The sums that a tile did without are stale, and reach only pixels that are dropped here.
  void deliver(const float* sums, const int16_t* slots, const Tiling::Run& at, float* pixels) const {
    const int64_t channels = filters_.columns;
    simd().winograd(reading_points({.step = WinogradStep::output,
                                    .kernel = tiling_.kernel,
                                    .squares = at.tiles,
                                    .channels = channels,
                                    .source_square = sums_.row,
                                    .results = pixels,
                                    .result_row = line_,
                                    .result_column = channels,
                                    .result_square = tiling_.side * channels,
                                    .slots = slots},
                                   sums, sums_.plane));
    const int64_t width = std::min(at.tiles * tiling_.side, size_.width - at.left);
    for (int64_t y = at.top; y < std::min(at.top + tiling_.side, size_.height); ++y, pixels += line_) {
      if (has_epilogue_) simd().add_bias(pixels, width, channels, bias_.of(0), relu_);
      writer_.write(((at.image * size_.height + y) * size_.width + at.left) * channels, width * channels,
                    pixels);
    }
  }

  const Panels& filters_;
  Size2d size_;
  Tiling tiling_;
  int workers_;
  int64_t groups_, group_, line_;
  SquareReader reader_;
  TileWriter writer_;
  Spectra inputs_, sums_;
  Scratch pixels_, bias_;
  bool has_epilogue_, relu_;
};

}  // namespace

bool suits(const Shape& input, const Shape& weight, const Convolution& convolution, double rival_rate) {
  // With fewer tiles, transforming the filters takes longer than using them.
  constexpr int64_t least_channels = 16, least_tiles = 32;
  // Of one channel of one tile, in multiplications.
  constexpr int64_t transform_cost = 200;
  const Window& window = convolution.window;
  const int64_t kernel = window.kernel.height, outputs = weight[0], inputs = weight[1];
  if ((window.kernel != 3 && window.kernel != 5) || window.stride != 1 || window.dilation != 1 ||
      convolution.groups != 1 || std::max(window.padding.height, window.padding.width) >= kernel ||
      std::min(inputs, outputs) < least_channels)
    return false;
  const Size2d output = window_positions("conv2d", input, window);
  const int64_t tiles = Tiling({input[0], outputs, output.height, output.width}, kernel).count;
  const int64_t tile_cost = points * round_up(inputs, vector_slack) * round_up(outputs, vector_slack) +
                            transform_cost * (inputs + outputs);
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  return tiles >= least_tiles && real(tiles) * real(tile_cost) * rival_rate <
                                     real(input[0] * output.area()) * real(element_count(weight));
}

void forward(const Tensor& input, const Tensor& weight, const Tensor& bias, const Convolution& convolution,
             Tensor& output) {
  const int64_t outputs = weight.size(0), inputs = weight.size(1), kernel = weight.size(2);
  const Panels filters(inputs, outputs);
  {
    // Each of a filter's values gets a row, with a column for each output.
    const int64_t filter_size = kernel * kernel * inputs, row = round_up(outputs, vector_slack);
    const int64_t strips = divide_up(filter_size, vector_slack);
    const WideFilters by_output(weight);
    const Scratch by_tap(strips * vector_slack * row);
    if (row != outputs) by_tap.claim();
    parallel_for(strips, workers_for(strips, vector_slack * outputs), [&](Share share) {
      for (int64_t first = share.begin * vector_slack; first < share.end * vector_slack;
           first += vector_slack)
        simd().transpose(by_output.of(0) + first, outputs, vector_slack, filter_size,
                         by_tap.of(0) + first * row, row);
    });
    transform_filters(by_tap.of(0), kernel, row, inputs * row, filters);
  }
  Convolver(input, kernel, convolution.window.padding, filters, bias, convolution.activation, output).run();
}

void input_gradient(const Tensor& grad, const Tensor& weight, Size2d padding, Tensor& result) {
  // This is a convolution with the filters turned half round, which is their taps in reverse.
  const int64_t inputs = weight.size(1), kernel = weight.size(2), taps = kernel * kernel;
  const Panels filters(weight.size(0), inputs);
  transform_filters(WideFilters(weight).of(0) + (taps - 1) * inputs, kernel, taps * inputs, -inputs, filters);
  Convolver(grad, kernel, {kernel - 1 - padding.height, kernel - 1 - padding.width}, filters, {},
            Activation::none, result)
      .run();
}

}  // namespace mantissa::ops::cpu::winograd
