#include "walk.h"

#include <utility>

#include "mantissa/core/view.h"

namespace mantissa::ops {

namespace {

MergedAxes merge_strides(const Strides& strides, const Axes& order, const Shape& shape) {
  MergedAxes merged;
  int64_t size = 1, stride = 1;
  for (const int64_t axis : order) {
    if (shape[axis] == 1) continue;
    if (size != 1 && stride != strides[axis] * shape[axis]) {
      merged.sizes.push_back(std::exchange(size, 1));
      merged.strides.push_back(stride);
    }
    size *= shape[axis];
    stride = strides[axis];
  }
  merged.sizes.push_back(size);
  merged.strides.push_back(stride);
  return merged;
}

}  // namespace

MergedAxes merge_axes(const Tensor& tensor, const Axes& order, const Shape& shape) {
  if (shape == tensor.shape()) return merge_strides(tensor.strides(), order, shape);
  return merge_strides(view::broadcast_strides(tensor, shape), order, shape);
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
