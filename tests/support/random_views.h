#pragma once

#include <algorithm>
#include <numeric>

#include "support/checks.h"

#include "mantissa/core/random.h"

namespace mantissa::test {

/// From `low` to `high`, both included, from the library's seeded stream.
inline int64_t pick(int64_t low, int64_t high) { return randint(low, high + 1, {}).item<int64_t>(); }

inline Shape random_shape(int64_t most_rank, int64_t least_size = 1) {
  Shape shape;
  for (int64_t axis = pick(0, most_rank); axis > 0; --axis) shape.push_back(pick(least_size, 4));
  return shape;
}

/// A view of a row-major source, beside the source's position that each of its elements must come from. The
/// positions are worked out on plain vectors, with no strides.
struct TrackedView {
  explicit TrackedView(const Tensor& source) : view(source), positions(source.numel()) {
    std::iota(positions.begin(), positions.end(), 0);
  }

  Tensor view;
  std::vector<int64_t> positions;

  /// `old_index` turns an index of `next` into that of the present view.
  void become(const Tensor& next, const std::function<Dims(Dims)>& old_index) {
    std::vector<int64_t> moved;
    for (int64_t flat = 0; flat < next.numel(); ++flat) {
      Dims index = next.shape();
      for (int64_t axis = next.rank() - 1, rest = flat; axis >= 0; rest /= next.size(axis--))
        index[axis] = rest % next.size(axis);
      index = old_index(index);
      int64_t old_flat = 0;
      for (int axis = 0; axis < view.rank(); ++axis) old_flat = old_flat * view.size(axis) + index[axis];
      moved.push_back(positions.at(old_flat));
    }
    view = next;
    positions = moved;
  }

  void broadcast(const Shape& shape) {
    become(broadcast_to(view, shape), [&](const Dims& index) {
      Dims old = index.slice(index.size() - view.rank(), index.size());
      for (int axis = 0; axis < view.rank(); ++axis) old[axis] = view.size(axis) == 1 ? 0 : old[axis];
      return old;
    });
  }

  void take_random_view() {
    if (view.rank() == 0) view = unsqueeze(view, 0);
    const int64_t axis = pick(0, view.rank() - 1), other = pick(0, view.rank() - 1);
    const int64_t kind = pick(0, 3), start = pick(0, std::max<int64_t>(view.size(axis) - 1, 0)),
                  step = pick(1, 2);
    if (kind == 0) {
      become(transpose(view, axis, other), [&](Dims index) {
        std::swap(index[axis], index[other]);
        return index;
      });
    } else if (kind == 1) {
      become(slice(view, axis, start, view.size(axis), step), [&](Dims index) {
        index[axis] = start + step * index[axis];
        return index;
      });
    } else if (kind == 2) {
      view = flatten(view, std::min(axis, other), std::max(axis, other));
    } else if (view.rank() < 6) {
      view = unsqueeze(view, axis);
      Shape wider = view.shape();
      wider[axis] = pick(1, 3);
      broadcast(wider);
    }
  }
};

inline TrackedView random_view_of(const Tensor& source) {
  TrackedView tracked(source);
  for (int64_t steps = pick(0, 5); steps > 0; --steps) tracked.take_random_view();
  return tracked;
}

}  // namespace mantissa::test
