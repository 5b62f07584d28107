#include "mantissa/ops/matmul.h"

#include "backend.h"

#include "mantissa/core/view.h"

namespace mantissa::ops {

/// Of one dtype, or both of 8 bits, and of rank 3, where an operand's batch may be 1. `result` is
/// contiguous.
MANTISSA_KERNEL(matmul, void(const Tensor& a, const Tensor& b, const Epilogue& epilogue, Tensor& result))

namespace {

Shape batch_shape(const Tensor& matrices) { return matrices.shape().slice(0, matrices.rank() - 2); }

Shape with_matrix(Shape batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

/// As rank 3. A single matrix stays single, so that the kernel can share it across the batch.
Tensor as_stack(const Tensor& matrices, const Shape& batch) {
  const int64_t rows = matrices.size(-2);
  const int64_t columns = matrices.size(-1);
  if (matrices.numel() == rows * columns) {
    const Strides& strides = matrices.strides();
    return matrices.as_strided({1, rows, columns}, {0, strides[matrices.rank() - 2], strides.back()}, 0);
  }
  return reshape(view::broadcast_to(matrices, with_matrix(batch, rows, columns)), {-1, rows, columns});
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, DType dtype, const Epilogue& epilogue) {
  refuse_gelu("matmul", epilogue.activation);
  const Shape batch = broadcast_shapes("matmul", batch_shape(a), batch_shape(b));
  Tensor result = Tensor::empty(with_matrix(batch, a.size(-2), b.size(-1)), {dtype, a.device()});
  if (result.numel() == 0) return result;
  if (a.size(-1) == 0) {
    map_into(formula_of(epilogue.activation), result, epilogue.bias.defined() ? epilogue.bias : number(0));
    return result;
  }
  Tensor stack = as_stack(result, batch);
  const auto factor = [&](const Tensor& operand) {
    const bool both_8_bit = is_8_bit(a.dtype()) && is_8_bit(b.dtype());
    return as_stack(as_factor(both_8_bit ? operand : cast(operand, promote(a.dtype(), b.dtype()))), batch);
  };
  matmul_kernel(a.device())(factor(a), factor(b), epilogue, stack);
  return result;
}

}  // namespace mantissa::ops
