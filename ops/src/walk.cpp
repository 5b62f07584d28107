#include "walk.h"

#include "mantissa/core/view.h"

namespace mantissa::ops {

MergedAxes merge_axes(const Tensor& tensor, const Axes& order, const Shape& shape) {
  const Strides strides = shape == tensor.shape() ? tensor.strides() : view::broadcast_strides(tensor, shape);
  MergedAxes merged;
  for (const int64_t axis : order) {
    if (shape[axis] == 1) continue;
    if (!merged.sizes.empty() && merged.strides.back() == strides[axis] * shape[axis]) {
      merged.sizes.back() *= shape[axis];
      merged.strides.back() = strides[axis];
    } else {
      merged.sizes.push_back(shape[axis]);
      merged.strides.push_back(strides[axis]);
    }
  }
  if (merged.sizes.empty()) merged = {{1}, {1}};
  return merged;
}

Axes with_axes_last(const Axes& order, const Axes& axes) {
  Axes moved;
  for (const int64_t axis : order) {
    if (!axes.contains(axis)) moved.push_back(axis);
  }
  for (const int64_t axis : axes) moved.push_back(axis);
  return moved;
}

Axes in_memory_order(const Tensor& tensor, const Axes& axes) {
  Axes ordered;
  for (const int64_t axis : tensor.memory_order()) {
    if (axes.contains(axis)) ordered.push_back(axis);
  }
  return ordered;
}

bool neighbours_stay_apart(const Tensor& tensor, const Axes& axes) {
  bool apart = false;
  for (const int64_t axis : tensor.memory_order()) {
    if (tensor.shape()[axis] > 1) apart = !axes.contains(axis);
  }
  return apart;
}

}  // namespace mantissa::ops
