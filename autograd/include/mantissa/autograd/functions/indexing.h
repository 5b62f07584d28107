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

/// The same, but each value replaces its element. Where an index repeats, the last one wins and takes the
/// gradient.
Tensor scatter(const Tensor& x, int64_t axis, const Tensor& index, const Tensor& source);
Tensor scatter(const Tensor& x, int64_t axis, const Tensor& index, double value);

/// Whole slices along `axis`. Here `index` is a vector.
Tensor index_select(const Tensor& x, int64_t axis, const Tensor& index);

/// `value` where the boolean `mask`, which broadcasts to `x`, is true. A finite value that 16 bits cannot
/// hold becomes their largest.
Tensor masked_fill(const Tensor& x, const Tensor& mask, double value);

/// i64, with a new last axis. Without `classes` it reads the largest index from the device, and counts up to
/// that.
Tensor one_hot(const Tensor& index, int64_t classes = -1);

struct Sorted {
  Tensor values;
  Tensor indices;  ///< i64: where each value was along the axis.
};

/// Equal values keep their order, and NaN is the largest.
Sorted sort(const Tensor& x, int64_t axis = -1, bool descending = false);
Tensor argsort(const Tensor& x, int64_t axis = -1, bool descending = false);
/// The first `k` that sort() gives, from the largest on or from the smallest.
Sorted topk(const Tensor& x, int64_t k, int64_t axis = -1, bool largest = true);

/// Draws i64 indices in proportion to `weights`, [classes] or [rows, classes], and follows manual_seed(). It
/// reads from the device, to refuse a weight that is negative or not finite, and a row with too few above
/// zero.
Tensor multinomial(const Tensor& weights, int64_t samples, bool replacement = false);

}  // namespace mantissa
