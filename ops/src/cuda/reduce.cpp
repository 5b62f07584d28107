#include "cuda/kernels/reduce.h"

#include <algorithm>

#include "cuda/launch/columns.h"
#include "cuda/views/choice.h"

namespace mantissa::ops::cuda {
namespace {

bool gives_place(Reducer reducer) { return reducer == Reducer::argmax || reducer == Reducer::argmin; }
bool is_sum(Reducer reducer) { return reducer == Reducer::sum || reducer == Reducer::mean; }

Totals totals_in(Tensor& result) { return {mutable_address_of(result), result.dtype()}; }

/// One reduction of a tensor that is seen, in `order`, as a matrix with a row or a column for each result.
struct MatrixReduction {
  Reducer reducer;
  const Tensor& input;
  Axes order;
  Tensor& result;

  int64_t length() const { return input.numel() / result.numel(); }
  bool is_in_floats() const { return is_floating(input.dtype()) || reducer == Reducer::mean; }
  double factor() const { return reducer == Reducer::mean ? 1 / static_cast<double>(length()) : 1; }

  /// Has `launch(totals)` reduce each of `chunks` parts, and then reduces what those gave.
  template <class Launch>
  void in_chunks(int64_t chunks, Launch launch) const {
    if (chunks == 1) return launch(totals_in(result));
    Tensor partial =
        Tensor::empty({chunks, result.numel()}, {is_in_floats() ? DType::f32 : DType::i64, Device::cuda});
    launch(totals_in(partial));
    Tensor totals = result.as_strided({1, result.numel()}, {result.numel(), 1}, 0);
    reduce(is_sum(reducer) ? Reducer::sum : reducer, partial, {0}, totals);
  }

  template <class View>
  void sum_columns() const {
    const ColumnChunks chunks(length(), result.numel() / View::width);
    in_chunks(chunks.count(), [&](Totals totals) {
      chunks.launch(SumColumns<View>{reader<View>(input, order), chunks.columns, factor(), totals});
    });
  }

  /// Rows too few to fill the GPU are cut into chunks. The cut depends only on the shape, so the bits repeat.
  template <class View, class KernelFor>
  void along_rows(bool by_threads, KernelFor kernel_for) const {
    constexpr int64_t enough_threads = 1 << 18;
    constexpr int64_t least_per_thread = 16;
    const int64_t rows = result.numel(), packs = length() / View::width;
    const TeamSize team = by_threads ? TeamSize::thread : team_for(packs);
    const auto threads = static_cast<int64_t>(team);
    const int64_t pieces = std::min(packs / (threads * least_per_thread), enough_threads / (rows * threads));
    const int64_t chunk = pieces <= 1 || gives_place(reducer) ? packs : divide_up(packs, pieces);
    in_chunks(divide_up(packs, chunk), [&](Totals totals) {
      for_each_team(rows * divide_up(packs, chunk), team,
                    kernel_for(RowChunks<View>{reader<View>(input, order), totals, rows, packs, chunk}));
    });
  }

  template <class T>
  void find_extremes(bool by_threads) const {
    const bool largest = reducer != Reducer::min && reducer != Reducer::argmin;
    along_rows<Elements>(by_threads, [&](const RowChunks<>& chunks) {
      return Extreme<T>{chunks, largest, gives_place(reducer), reducer == Reducer::absolute_max};
    });
  }
};

}  // namespace

// The result is packed in the input's order.
void reduce(Reducer reducer, const Tensor& input, const Axes& axes, Tensor& result) {
  // Only an index depends on the order of the elements. The rest follow memory.
  const Axes reduced = gives_place(reducer) ? axes : in_memory_order(input, axes);
  MatrixReduction reduction{reducer, input, with_axes_last(input.memory_order(), reduced), result};
  const bool rows_interleave = neighbours_stay_apart(input, axes);
  // There, one thread for each row makes a warp read adjacent elements.
  const bool by_threads = rows_interleave && result.numel() >= 32 && input.numel() >= 1 << 20;
  if (!is_sum(reducer)) {
    reduction.is_in_floats() ? reduction.find_extremes<float>(by_threads)
                             : reduction.find_extremes<int64_t>(by_threads);
  } else if (!reduction.is_in_floats()) {
    reduction.along_rows<Elements>(by_threads, [](const RowChunks<>& chunks) { return SumIntegers{chunks}; });
  } else if (rows_interleave) {
    reduction.order = with_axes_last(reduction.order, reduction.order.slice(0, input.rank() - axes.size()));
    with_view(choose_view({input}, reduction.order, result.numel()),
              [&]<class View>(View) { reduction.sum_columns<View>(); });
  } else {
    with_view(choose_view({input}, reduction.order, reduction.length()), [&]<class View>(View) {
      reduction.along_rows<View>(/*by_threads=*/false, [&](const RowChunks<View>& chunks) {
        return SumRows<View>{chunks, reduction.factor()};
      });
    });
  }
}

}  // namespace mantissa::ops::cuda
