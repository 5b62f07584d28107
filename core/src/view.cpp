#include "mantissa/core/view.h"

#include <algorithm>

#include "mantissa/core/error.h"

namespace mantissa::view {

Tensor permute(const Tensor& tensor, const Axes& order) {
  if (order.size() != tensor.rank()) {
    throw Error("permute: the order ", order, " must name every axis of the shape ", tensor.shape());
  }
  Shape shape;
  Strides strides;
  for (const int64_t axis : resolve_axes("permute", order, tensor.rank())) {
    shape.push_back(tensor.shape()[axis]);
    strides.push_back(tensor.strides()[axis]);
  }
  return tensor.as_strided(shape, strides, 0);
}

Axes swapped_axes(int rank, int64_t first_axis, int64_t second_axis) {
  Axes order = Axes::iota(rank);
  std::swap(order[resolve_axis("transpose", first_axis, rank)],
            order[resolve_axis("transpose", second_axis, rank)]);
  return order;
}

Tensor transpose(const Tensor& tensor, int64_t first_axis, int64_t second_axis) {
  return permute(tensor, swapped_axes(tensor.rank(), first_axis, second_axis));
}

Tensor slice(const Tensor& tensor, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  if (step < 1) throw Error("slice: the step must be positive, but is ", step);
  axis = resolve_axis("slice", axis, tensor.rank());
  Shape shape = tensor.shape();
  Strides strides = tensor.strides();
  const int64_t size = shape[axis];
  const auto bound = [size](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  const int64_t span = bound(stop) - bound(start);
  const int64_t offset = bound(start) * strides[axis];
  shape[axis] = span > 0 ? (span - 1) / step + 1 : 0;
  if (shape[axis] > 1) strides[axis] *= step;
  return tensor.as_strided(shape, strides, offset);
}

Strides broadcast_strides(const Tensor& tensor, const Shape& shape) {
  const int new_axes = shape.size() - tensor.rank();
  Strides strides = Strides::filled(shape.size(), 0);
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t size = tensor.shape()[axis];
    if (new_axes < 0 || (size != 1 && size != shape[new_axes + axis])) {
      throw Error("broadcast_to: cannot stretch the shape ", tensor.shape(), " to ", shape);
    }
    if (size != 1) strides[new_axes + axis] = tensor.strides()[axis];
  }
  return strides;
}

Tensor broadcast_to(const Tensor& tensor, const Shape& shape) {
  return tensor.as_strided(shape, broadcast_strides(tensor, shape), 0);
}

Shape resolve_shape(const Shape& current, const Shape& wanted) {
  const int64_t count = element_count(current);
  Shape shape = wanted;
  if (int64_t* unknown = std::find(shape.begin(), shape.end(), -1); unknown != shape.end()) {
    *unknown = 1;
    if (shape.contains(-1) || shape.contains(0)) throw Error("reshape: the -1 in ", wanted, " is ambiguous");
    *unknown = count / element_count(shape);
  }
  if (element_count(shape) != count)
    throw Error("reshape: cannot turn the shape ", current, " into ", wanted);
  return shape;
}

Tensor try_reshape(const Tensor& tensor, const Shape& shape) {
  const Shape resolved = resolve_shape(tensor.shape(), shape);
  Strides strides = packed_strides(resolved, Axes::iota(resolved.size()));
  if (tensor.is_contiguous()) return tensor.as_strided(resolved, strides, 0);

  // From the innermost axis outwards, cut each new axis from an evenly spaced run of old elements.
  int old_axis = tensor.rank();
  int64_t run_length = 1;
  int64_t run_stride = 1;
  for (int axis = resolved.size() - 1; axis >= 0; --axis) {
    while (run_length % resolved[axis] != 0) {
      const int64_t size = tensor.shape()[--old_axis];
      if (size == 1) continue;
      if (run_length == 1) run_stride = tensor.strides()[old_axis];
      if (tensor.strides()[old_axis] != run_length * run_stride) return {};
      run_length *= size;
    }
    strides[axis] = run_stride;
    run_stride *= resolved[axis];
    run_length /= resolved[axis];
  }
  return tensor.as_strided(resolved, strides, 0);
}

}  // namespace mantissa::view
