#include "mantissa/core/dims.h"

#include <algorithm>

#include "mantissa/core/error.h"

namespace mantissa {

Dims Dims::filled(int count, int64_t value) {
  Dims dims;
  for (int i = 0; i < count; ++i) dims.push_back(value);
  return dims;
}

Dims Dims::iota(int count) {
  Dims dims;
  for (int i = 0; i < count; ++i) dims.push_back(i);
  return dims;
}

void Dims::refuse_more_axes() { throw Error("a tensor has at most ", max_rank, " axes"); }

void Dims::insert(int index, int64_t value) {
  push_back(value);
  std::rotate(begin() + index, end() - 1, end());
}

void Dims::erase(int index) {
  std::copy(begin() + index + 1, end(), begin() + index);
  --size_;
}

Dims Dims::slice(int first, int last) const {
  Dims part;
  for (int i = first; i < last; ++i) part.push_back(values_[i]);
  return part;
}

std::string to_string(const Dims& dims) {
  std::vector<std::string> numbers;
  for (const int64_t value : dims) numbers.push_back(std::to_string(value));
  return concat("[", join(numbers), "]");
}

int64_t element_count(const Shape& shape) {
  // Empty axes are left out of the product, so that the strides of an empty tensor cannot overflow either.
  int64_t count = 1;
  bool is_empty = false;
  for (const int64_t size : shape) {
    is_empty |= size == 0;
    if (size < 0) throw Error("the shape ", shape, " has a negative size");
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > max_elements) {
      throw Error("the shape ", shape, " is beyond the limit of 2^40 elements");
    }
  }
  return is_empty ? 0 : count;
}

Strides packed_strides(const Shape& shape, const Axes& order) {
  Strides strides = shape;
  int64_t step = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    strides[order[i]] = step;
    step *= std::max<int64_t>(shape[order[i]], 1);
  }
  return strides;
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (int i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) {
      size = shorter[i];
    } else if (shorter[i] != size && shorter[i] != 1) {
      throw Error(op, ": the shapes ", a, " and ", b, " do not broadcast");
    }
  }
  return result;
}

int resolve_axis(std::string_view op, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) throw Error(op, ": axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes resolve_axes(std::string_view op, const Axes& axes, int rank) {
  Axes resolved;
  for (const int64_t given : axes) {
    const int axis = resolve_axis(op, given, rank);
    if (resolved.contains(axis)) throw Error(op, ": axis ", axis, " appears twice in ", axes);
    resolved.push_back(axis);
  }
  return resolved;
}

}  // namespace mantissa
