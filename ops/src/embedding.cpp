#include "mantissa/ops/embedding.h"

#include "backend.h"

#include "mantissa/core/error.h"
#include "mantissa/ops/creation.h"

namespace mantissa::ops {

/// `indices` are contiguous i64, here and below.
MANTISSA_KERNEL(embedding, void(const Tensor& table, const Tensor& indices, Tensor& result))
/// `result` starts as zeros.
MANTISSA_KERNEL(embedding_backward,
                void(const Tensor& grad, const Tensor& indices, int64_t frozen_row, Tensor& result))

namespace {

Tensor as_list(const Tensor& indices) { return packed(indices, Axes::iota(indices.rank()), DType::i64); }

}  // namespace

void throw_bad_index(int64_t index, int64_t position, int64_t rows) {
  throw InputError("embedding: the index ", index, " at position ", position, " is not one of the ", rows,
                   " rows");
}

Tensor embedding(const Tensor& table, const Tensor& indices) {
  Shape shape = indices.shape();
  shape.push_back(table.size(1));
  Tensor result = Tensor::empty(shape, table.options());
  if (result.numel() > 0) embedding_kernel(table.device())(table, as_list(indices), result);
  return result;
}

Tensor embedding_backward(const Tensor& grad, const Tensor& indices, int64_t rows, int64_t frozen_row) {
  Tensor result = zeros({rows, grad.size(-1)}, {DType::f32, grad.device()});
  if (grad.numel() > 0) embedding_backward_kernel(grad.device())(grad, as_list(indices), frozen_row, result);
  return result;
}

}  // namespace mantissa::ops
