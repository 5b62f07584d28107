#include "cuda/kernels/reduce.h"

#include <algorithm>
#include <utility>

#include "cuda/queue.h"

namespace mantissa::ops::cuda {
namespace {

bool gives_place(Reducer reducer) { return reducer == Reducer::argmax || reducer == Reducer::argmin; }
bool is_sum(Reducer reducer) { return reducer == Reducer::sum || reducer == Reducer::mean; }

template <class T>
void launch(Reducer reducer, const RowChunks& chunks, TeamSize team) {
  const int64_t teams = chunks.rows * divide_up(chunks.length, chunks.chunk);
  if (is_sum(reducer)) {
    const double factor = reducer == Reducer::mean ? 1 / static_cast<double>(chunks.length) : 1;
    return for_each_team(teams, team, Sum<T>{chunks, factor});
  }
  const bool largest = reducer != Reducer::min && reducer != Reducer::argmin;
  for_each_team(teams, team,
                Extreme<T>{chunks, largest, gives_place(reducer), reducer == Reducer::absolute_max});
}

/// Rows too few to fill the GPU are cut into chunks, whose results a second pass reduces. The cut depends
/// only on the shape, so the bits repeat.
template <class T>
void reduce_rows(Reducer reducer, RowChunks rows, TeamSize team) {
  constexpr int64_t enough_threads = 1 << 18;
  constexpr int64_t least_per_thread = 16;
  const auto threads = static_cast<int64_t>(team);
  const int64_t pieces =
      std::min(rows.length / (threads * least_per_thread), enough_threads / (rows.rows * threads));
  if (pieces <= 1 || gives_place(reducer)) return launch<T>(reducer, rows, team);

  rows.chunk = divide_up(rows.length, pieces);
  const int64_t chunks = divide_up(rows.length, rows.chunk);
  Tensor partial = Tensor::empty({chunks, rows.rows}, {dtype_of<T>(), Device::cuda});
  const Elements result = std::exchange(rows.result, writer(partial, {0, 1}));
  launch<T>(reducer, rows, team);
  reduce_rows<T>(is_sum(reducer) ? Reducer::sum : reducer,
                 {reader(partial, {1, 0}), result, rows.rows, chunks, chunks}, team_for(chunks));
}

}  // namespace

void reduce(Reducer reducer, const Tensor& input, const Axes& axes, Tensor& result) {
  // Only an index depends on the order of the elements. The rest follow memory.
  const Axes order =
      with_axes_last(input.memory_order(), gives_place(reducer) ? axes : in_memory_order(input, axes));
  const int64_t length = input.numel() / result.numel();
  // Where rows interleave, as in a bias gradient, one thread for each makes a warp read adjacent elements.
  const bool by_threads =
      neighbours_stay_apart(input, axes) && result.numel() >= 32 && input.numel() >= 1 << 20;
  const bool in_floats = is_floating(input.dtype()) || reducer == Reducer::mean;
  (in_floats ? reduce_rows<float> : reduce_rows<int64_t>)(reducer,
                                                          {reader(input, order), writer(result, order),
                                                           result.numel(), length, length},
                                                          by_threads ? TeamSize::thread : team_for(length));
}

}  // namespace mantissa::ops::cuda
