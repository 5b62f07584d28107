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
        copies_(can_work_apart(points * grad.size(1) * input.size(1)) ? workers_ : 1),
        group_(std::min(group_size(input.size(1), grad.size(1), TileGroup::most),
                        divide_up(tiling_.count, copies_))),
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
  /// Sharing is slower, but each worker's own totals take memory, and time to add up.
  bool can_work_apart(int64_t totals) const {
    constexpr int64_t most_floats = 8 << 20, least_tiles_each = 64;
    return workers_ * totals <= most_floats &&
           (totals <= cache_floats || tiling_.count >= least_tiles_each * workers_);
  }

  void sum_apart() const {
    parallel_for(tiling_.count, workers_, [&](Share share) {
      for (int64_t first = share.begin; first < share.end; first += group_) {
        const TileGroup group(tiling_, first, std::min(first + group_, share.end));
        transform(group, {0, group.end - first, share.worker}, share.worker);
        for (int64_t i = 0; i < points * totals_.count; ++i)
          multiply(group, i, share.worker, first > share.begin);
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
      const TileGroup group(tiling_, first, std::min(first + group_, tiling_.count));
      parallel_for(group.end - first, workers_, [&](Share share) { transform(group, share, 0); });
      parallel_for(points * totals_.count, workers_, [&](Share share) {
        for (int64_t i = share.begin; i < share.end; ++i) multiply(group, i, 0, first > 0);
      });
    }
  }

  void transform(const TileGroup& group, Share share, int copy) const {
    grad_reader_.transform(group, share, grads_, copy);
    input_reader_.transform(group, share, inputs_, copy);
  }

  /// `index` counts through the panels of each point.
  void multiply(const TileGroup& group, int64_t index, int copy, bool accumulate) const {
    const int64_t point = index / totals_.count, panel = index % totals_.count;
    const TileGroup::Slots slots = group.needing(point);
    VectorProduct product{.rows = totals_.rows,
                          .vectors = totals_.width(panel) / simd().lanes,
                          .segments = 1,
                          .depth = slots.count,
                          .a = grads_.at(copy, point, slots.first),
                          .a_row = 1,
                          .a_step = grads_.row,
                          .b = inputs_.at(copy, point, slots.first) + panel * Panels::full_width,
                          .b_step = inputs_.row,
                          .c = totals_.at(point, panel, 0, copy),
                          .c_row = totals_.width(panel),
                          .accumulate = accumulate};
    if (filters_leave_cache(totals_.rows, totals_.columns)) {
      product.upcoming[0] = grads_.part(copy, point + 1, panel, totals_.count);
      product.upcoming[1] = inputs_.part(copy, point + 1, panel, totals_.count);
    }
    simd().multiply(product);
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
