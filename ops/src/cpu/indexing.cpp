#include <algorithm>
#include <vector>

#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/tiles.h"
#include "lanes.h"

namespace mantissa::ops::cpu {
namespace {

/// A random access costs about this many additions.
constexpr int64_t lookup_cost = 4;

const int64_t* checked_indices(std::string_view op, const Tensor& indices, int64_t size) {
  const auto* values = indices.data<int64_t>();
  for (int64_t i = 0; i < indices.numel(); ++i) {
    if (values[i] < 0 || values[i] >= size) throw_index_out_of_range(op, values[i], i, size);
  }
  return values;
}

/// Calls `body(position, offset)` for the row-major positions of a share, with their offsets in memory.
template <class Body>
void for_each_offset(const MergedAxes& axes, int64_t begin, int64_t end, Body body) {
  const int64_t run = axes.sizes.back(), step = axes.strides.back();
  for (int64_t position = begin; position < end;) {
    int64_t offset = 0, rest = position;
    for (int axis = axes.sizes.size() - 1; axis >= 0; rest /= axes.sizes[axis--])
      offset += rest % axes.sizes[axis] * axes.strides[axis];
    for (const int64_t stop = std::min(end, (position / run + 1) * run); position < stop; offset += step)
      body(position++, offset);
  }
}

MergedAxes lane_offsets(const Tensor& tensor, int axis, const Shape& shape) {
  return merge_axes(lane_starts(tensor, axis, shape), Axes::iota(shape.size()), shape);
}

template <class T>
void scatter_add_as(Tensor& totals, int axis, const Tensor& indices, const Tensor& values) {
  const int64_t* places = checked_indices("scatter_add", indices, totals.size(axis));
  const MergedAxes lanes = lane_offsets(totals, axis, indices.shape());
  const T* terms = values.data<T>();
  T* sums = totals.mutable_data<T>();
  const int64_t stride = totals.strides()[axis];
  // Each lane lies within one block, and so belongs to one worker, which adds its terms in order.
  const int64_t block = element_count(indices.shape().slice(axis, indices.rank())),
                blocks = indices.numel() / block;
  parallel_for(blocks, workers_for(blocks, block * lookup_cost), [&](Share share) {
    for_each_offset(lanes, share.begin * block, share.end * block,
                    [&](int64_t i, int64_t lane) { sums[lane + places[i] * stride] += terms[i]; });
  });
}

template <class T>
void argsort_as(const Tensor& input, int axis, bool descending, Tensor& result) {
  constexpr int64_t comparisons_cost = 32;
  const int64_t length = input.size(axis), lanes = input.numel() / length;
  const int workers = workers_for(lanes, length * comparisons_cost);
  const TileReader reader(input, lanes_last(input, axis));
  std::vector<T> buffers(workers * length);
  std::vector<std::pair<int64_t, int64_t>> all_keys(workers * length);
  auto* order = result.mutable_data<int64_t>();
  parallel_for(lanes, workers, [&](Share share) {
    auto* keys = all_keys.data() + share.worker * length;
    for (int64_t lane = share.begin; lane < share.end; ++lane) {
      const T* values = reader.read(lane * length, length, buffers.data() + share.worker * length);
      for (int64_t i = 0; i < length; ++i) keys[i] = {sort_key(values[i], descending), i};
      std::sort(keys, keys + length);
      for (int64_t i = 0; i < length; ++i) order[lane * length + i] = keys[i].second;
    }
  });
}

/// `Sum` is the type of the running total.
template <class T, class Sum>
void cumsum_as(Tensor& totals, bool reverse) {
  constexpr int64_t strip = 64;
  const int64_t length = totals.size(1), inner = totals.size(2), strips = divide_up(inner, strip);
  const int64_t jobs = totals.size(0) * strips;
  T* values = totals.mutable_data<T>();
  parallel_for(jobs, workers_for(jobs, totals.numel() / jobs * lookup_cost), [&](Share share) {
    std::array<Sum, strip> sums{};
    for (int64_t job = share.begin; job < share.end; ++job) {
      const int64_t first = job % strips * strip, width = std::min(strip, inner - first);
      std::fill_n(sums.begin(), width, 0);
      for (int64_t step = 0; step < length; ++step) {
        T* row = values + (job / strips * length + (reverse ? length - 1 - step : step)) * inner + first;
        for (int64_t i = 0; i < width; ++i) row[i] = static_cast<T>(sums[i] += row[i]);
      }
    }
  });
}

}  // namespace

void gather(const Tensor& input, int axis, const Tensor& indices, Tensor& result) {
  const int64_t* places = checked_indices("gather", indices, input.size(axis));
  const MergedAxes lanes = lane_offsets(input, axis, indices.shape());
  const int64_t stride = input.strides()[axis];
  visit_dtype(input.dtype(), [&]<class T>(T) {
    const T* from = input.data<T>();
    T* to = result.mutable_data<T>();
    parallel_for(result.numel(), workers_for(result.numel(), lookup_cost), [&](Share share) {
      for_each_offset(lanes, share.begin, share.end,
                      [&](int64_t i, int64_t lane) { to[i] = from[lane + places[i] * stride]; });
    });
  });
}

void scatter_add(Tensor& totals, int axis, const Tensor& indices, const Tensor& values) {
  (is_floating(totals.dtype()) ? scatter_add_as<float> : scatter_add_as<int64_t>)(totals, axis, indices,
                                                                                  values);
}

void argsort(const Tensor& input, int axis, bool descending, Tensor& result) {
  (is_floating(input.dtype()) ? argsort_as<float> : argsort_as<int64_t>)(input, axis, descending, result);
}

void cumsum(Tensor& totals, bool reverse) {
  (is_floating(totals.dtype()) ? cumsum_as<float, double> : cumsum_as<int64_t, int64_t>)(totals, reverse);
}

}  // namespace mantissa::ops::cpu
