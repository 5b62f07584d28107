#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa::ops {

/// The rows of a floating `table` that the integer `indices` name, in the shape [..., columns]. An index that
/// is no row is an InputError. A GPU gives NaN, and throws later.
Tensor embedding(const Tensor& table, const Tensor& indices);

/// The table's gradient, summed in f32 and in a fixed order. The row `frozen_row` gets none.
Tensor embedding_backward(const Tensor& grad, const Tensor& indices, int64_t rows, int64_t frozen_row);

}  // namespace mantissa::ops
