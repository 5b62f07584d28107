#pragma once

#include "mantissa/core/tensor.h"

// An integer `index` has the rank of `x`, and is no longer than it along any other axis. A value that is
// negative or too large is an InputError. The results are the same on every device and for any number of
// threads.

namespace mantissa {

/// For axis 0, result[i][j] = x[index[i][j]][j].
Tensor gather(const Tensor& x, int64_t axis, const Tensor& index);

/// A copy of `x` in which, for axis 0, source[i][j] is added to the element [index[i][j]][j]. `source` may be
/// larger than `index`.
Tensor scatter_add(const Tensor& x, int64_t axis, const Tensor& index, const Tensor& source);

struct Sorted {
  Tensor values;
  Tensor indices;  ///< i64: where each value was along the axis.
};

/// Equal values keep their order, and NaN is the largest.
Sorted sort(const Tensor& x, int64_t axis = -1, bool descending = false);

}  // namespace mantissa
