#include "cuda/cublaslt.h"
#include "cuda/queue.h"
#include "cuda/tensor_cores.h"

#include "mantissa/core/error.h"

namespace mantissa::ops::cuda {
namespace {

/// Below this many multiplications, the copies that padding takes cost more launches than the product itself.
constexpr int64_t least_work_to_pad = int64_t{1} << 26;

Tensor in_lines(const Tensor& stack) {
  return lies_by_rows(stack) || lies_by_columns(stack) ? stack : contiguous(stack);
}

bool try_native(const Tensor& a, const Tensor& b, const Epilogue& epilogue, Tensor& result) {
  const bool types_fit = result.dtype() == a.dtype() || result.dtype() == DType::f32;
  if (!types_fit || !has_native_products(a.dtype())) return false;
  const Tensor bias = epilogue.bias.defined() ? packed(epilogue.bias, {0}, result.dtype()) : Tensor();
  return try_cublaslt(a, b, {bias, epilogue.activation}, result);
}

/// Gives the dtype that it multiplied in.
DType multiply(const Tensor& a, const Tensor& b, const Epilogue& epilogue, Tensor& result) {
  if (try_native(a, b, epilogue, result)) return a.dtype();

  // Unfused, through f32 sums, so that the result is still rounded only once.
  Tensor sums = result.dtype() == DType::f32 ? result : Tensor::empty_like(result, DType::f32);
  const bool native = try_native(a, b, {}, sums);
  const auto widened = [](const Tensor& stack) { return packed(stack, {0, 1, 2}, DType::f32); };
  if (!native && !try_native(widened(a), widened(b), {}, sums))
    throw Error("matmul: cuBLASLt has no kernel for the shapes ", a.shape(), " and ", b.shape());
  if (epilogue.bias.defined()) map_into(Formula::add, sums, sums, epilogue.bias);
  map_into(formula_of(epilogue.activation), result, sums);
  return native ? a.dtype() : DType::f32;
}

Tensor padded_stack(const Tensor& stack, int64_t rows, int64_t columns) {
  if (rows == stack.size(1) && columns == stack.size(2)) return stack;
  return padded(stack, {stack.size(0), rows, columns}, lies_by_rows(stack) ? Axes{0, 1, 2} : Axes{0, 2, 1},
                stack.dtype());
}

}  // namespace

void matmul(const Tensor& a, const Tensor& b, const Epilogue& epilogue, Tensor& result) {
  const Tensor left = in_lines(a);
  const Tensor right = in_lines(b);

  // Only a size that runs along some matrix's lines needs padding.
  const bool is_large = result.numel() >= least_work_to_pad / a.size(2);
  const auto size_for = [&](int64_t size, bool runs_along_lines) {
    return is_large && runs_along_lines ? tensor_core_size(size, a.dtype()) : size;
  };
  const int64_t m = size_for(a.size(1), !lies_by_rows(left));
  const int64_t k = size_for(a.size(2), lies_by_rows(left) || !lies_by_rows(right));
  const int64_t n = size_for(b.size(2), true);

  const Shape shape{result.size(0), m, n};
  Tensor whole = shape == result.shape() ? result : Tensor::empty(shape, result.options());
  const bool pads_bias = epilogue.bias.defined() && n != b.size(2);
  const Tensor bias = pads_bias ? padded(epilogue.bias, {n}, {0}, epilogue.bias.dtype()) : epilogue.bias;
  const DType multiplied =
      multiply(padded_stack(left, m, k), padded_stack(right, k, n), {bias, epilogue.activation}, whole);
  if (!whole.is(result)) copy(corner(whole, result.shape()), result);
  note_kernel(whole.is(result) && k == a.size(2) ? "cuBLASLt" : "cuBLASLt, padded", multiplied);
}

}  // namespace mantissa::ops::cuda
