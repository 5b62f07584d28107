#pragma once

#include "mantissa/core/random.h"
#include "mantissa/core/tensor.h"

namespace mantissa {

Tensor full(const Shape& shape, double value, TensorOptions options = {});
Tensor zeros(const Shape& shape, TensorOptions options = {});
Tensor ones(const Shape& shape, TensorOptions options = {});
/// With the shape, dtype, device and layout of `other`.
Tensor zeros_like(const Tensor& other);
/// 0, 1, ..., count - 1.
Tensor arange(int64_t count, TensorOptions options = {.dtype = DType::i64});
/// `steps` evenly spaced values, which include both ends.
Tensor linspace(double start, double end, int64_t steps, TensorOptions options = {});
/// Ones on the diagonal, and zeros elsewhere.
Tensor eye(int64_t size, TensorOptions options = {});
Tensor eye(int64_t rows, int64_t columns, TensorOptions options = {});

// The random ones follow manual_seed(). Floating values are drawn in f32 and then rounded to the dtype.

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, TensorOptions options = {}, RandomStream stream = RandomStream::user);
/// Standard normal.
Tensor randn(const Shape& shape, TensorOptions options = {}, RandomStream stream = RandomStream::user);
/// Uniform over low, ..., high - 1, all of which the dtype must hold.
Tensor randint(int64_t low, int64_t high, const Shape& shape, TensorOptions options = {.dtype = DType::i64});
/// 0, 1, ..., count - 1 in a random order.
Tensor randperm(int64_t count, TensorOptions options = {.dtype = DType::i64});

}  // namespace mantissa
