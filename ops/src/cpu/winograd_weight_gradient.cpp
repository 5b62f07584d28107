#include "cpu/winograd.h"
#include "cpu/winograd_tiles.h"

namespace mantissa::ops::cpu::winograd {
namespace {

/// For each point, the sum over all tiles of the gradient's spectrum times the input's.
class FilterTotals {
 public:
  FilterTotals(const Tensor& grad, const Tensor& input, int64_t kernel, Size2d padding)
      : tiling_(grad.shape(), kernel),
        workers_(workers_for(tiling_.count, grad.size(1) * input.size(1))),
        copies_(points * grad.size(1) * input.size(1) <= most_floats_to_copy ? workers_ : 1),
        group_(std::min(group_size(input.size(1), grad.size(1), 128), tiling_.count)),
        totals_(grad.size(1), input.size(1), copies_),
        grad_reader_(grad, tiling_, 0, WinogradStep::output_gradient, workers_),
        input_reader_(input, tiling_, padding, WinogradStep::input, workers_),
        grads_(group_, totals_.rows, copies_),
        inputs_(group_, totals_.columns, copies_) {
    copies_ == workers_ ? sum_apart() : sum_together();
  }

  void write(Tensor& result) const {
    const int64_t kernel = tiling_.kernel, columns = totals_.columns;
    const int64_t line = kernel * columns + vector_slack;
    const int workers = workers_for(totals_.rows, points * columns);
    const Scratch filters(kernel * line, workers);
    const TileWriter writer(result, channels_last());
    parallel_for(totals_.rows, workers, [&](Share share) {
      float* filter = filters.of(share.worker);
      for (int64_t row = share.begin; row < share.end; ++row) {
        // The last panel first, as its padding passes the end of each tap.
        for (int64_t panel = totals_.count - 1; panel >= 0; --panel) {
          simd().winograd(reading_points({.step = WinogradStep::filter_gradient,
                                          .kernel = kernel,
                                          .squares = 1,
                                          .channels = totals_.width(panel),
                                          .results = filter + panel * Panels::full_width,
                                          .result_row = line,
                                          .result_column = columns},
                                         totals_.at(0, panel, row), totals_.plane));
        }
        for (int64_t y = 0; y < kernel; ++y)
          writer.write((row * kernel + y) * kernel * columns, kernel * columns, filter + y * line);
      }
    });
  }

 private:
  static constexpr int64_t most_floats_to_copy = 1 << 20;

  /// Each worker has its own tiles and totals, and those are added at the end.
  void sum_apart() const {
    parallel_for(tiling_.count, workers_, [&](Share share) {
      for (int64_t first = share.begin; first < share.end; first += group_) {
        const int64_t tiles = std::min(group_, share.end - first);
        transform(first, {0, tiles, share.worker}, share.worker);
        for (int64_t i = 0; i < points * totals_.count; ++i)
          multiply(i, tiles, share.worker, first > share.begin);
      }
    });
    parallel_for(points, workers_for(points, copies_ * totals_.plane), [&](Share share) {
      for (int64_t point = share.begin; point < share.end; ++point) {
        for (int copy = 1; copy < copies_; ++copy)
          simd().add_rows(totals_.at(point, 0, 0, copy), 1, totals_.plane - vector_slack,
                          totals_.at(point, 0));
      }
    });
  }

  /// The workers share a group's tiles, and then its products.
  void sum_together() const {
    for (int64_t first = 0; first < tiling_.count; first += group_) {
      const int64_t tiles = std::min(group_, tiling_.count - first);
      parallel_for(tiles, workers_, [&](Share share) { transform(first, share, 0); });
      parallel_claims(points * totals_.count, workers_,
                      [&](int64_t i, int) { multiply(i, tiles, 0, first > 0); });
    }
  }

  /// A share of the group that starts at tile `first`.
  void transform(int64_t first, Share share, int copy) const {
    const int64_t begin = first + share.begin, end = first + share.end;
    grad_reader_.transform(begin, end, share.worker, grads_, grads_.at(copy, 0, share.begin));
    input_reader_.transform(begin, end, share.worker, inputs_, inputs_.at(copy, 0, share.begin));
  }

  /// `product` counts through the panels of each point.
  void multiply(int64_t product, int64_t tiles, int copy, bool accumulate) const {
    const int64_t point = product / totals_.count, panel = product % totals_.count;
    simd().multiply({.rows = totals_.rows,
                     .vectors = divide_up(totals_.width(panel), simd().lanes),
                     .segments = 1,
                     .depth = tiles,
                     .a = grads_.at(copy, point),
                     .a_row = 1,
                     .a_step = grads_.row,
                     .b = inputs_.at(copy, point) + panel * Panels::full_width,
                     .b_step = inputs_.row,
                     .c = totals_.at(point, panel, 0, copy),
                     .c_row = totals_.width(panel),
                     .accumulate = accumulate});
  }

  Tiling tiling_;
  int workers_, copies_;
  int64_t group_;
  Panels totals_;
  SquareReader grad_reader_, input_reader_;
  Spectra grads_, inputs_;
};

}  // namespace

void weight_gradient(const Tensor& grad, const Tensor& input, Size2d padding, Tensor& result) {
  FilterTotals(grad, input, result.size(2), padding).write(result);
}

}  // namespace mantissa::ops::cpu::winograd
