#pragma once

#include <functional>
#include <vector>

#include "mantissa/core/dims.h"

namespace mantissa::test {

/// A place in an array: one number for each axis.
using Index = Dims;

/// Row-major doubles, with only the slowest and most obvious operations. The references are written with it,
/// so they share no arithmetic with the kernels.
struct Array {
  Shape shape;
  std::vector<double> values;

  /// Broadcasts: `index` may have more axes, and any number for an axis of size 1.
  double operator()(const Index& index) const;
};

void for_each_index(const Shape& shape, const std::function<void(const Index&)>& visit);
Array generate(const Shape& shape, const std::function<double(const Index&)>& element);
/// The shape that all the arrays stretch to.
Shape common_shape(const std::vector<Array>& arrays);
/// The elements at `index`, as its numbers for `axes` run through all their values.
std::vector<double> along(const Array& array, const Axes& axes, const Index& index);

}  // namespace mantissa::test
