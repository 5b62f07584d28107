#include "cuda/tensor_cores.h"

#include <bit>

#include "cuda/kernels/elementwise.h"
#include "cuda/queue.h"

#include "mantissa/ops/runtime.h"

namespace mantissa::ops::cuda {
namespace {

constexpr int64_t load_bytes = 16;

bool is_ampere_or_later() { return gpu().properties().capability >= 80; }

}  // namespace

bool has_native_products(DType dtype) {
  if (is_8_bit(dtype)) return gpu().properties().capability >= 90;
  return dtype != DType::bf16 || is_ampere_or_later();
}

bool has_native_tf32() { return is_ampere_or_later(); }

bool uses_tf32(DType dtype) { return dtype == DType::f32 && tf32_allowed() && has_native_tf32(); }

int64_t tensor_core_size(int64_t size, DType dtype) {
  const bool uses_tensor_cores = dtype == DType::f32 ? uses_tf32(dtype) : has_native_products(dtype);
  return uses_tensor_cores ? round_up(size, load_bytes / size_of(dtype)) : size;
}

uint32_t alignment_of(const Tensor& tensor) {
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(address_of(tensor)) | 256);
}

void pad_into(const Tensor& source, Tensor& result) {
  Pad kernel{address_of(source), mutable_address_of(result), source.dtype(), result.dtype(), {1, 1, 1, 1}, {},
             {1, 1, 1, 1}};
  int place = result.rank();
  for (const int64_t axis : result.memory_order()) {
    --place;
    kernel.source_sizes[place] = source.size(axis);
    kernel.source_strides[place] = source.strides()[axis];
    kernel.result_sizes[place] = result.size(axis);
  }
  for_each(result.numel(), kernel);
}

Tensor padded(const Tensor& source, const Shape& shape, const Axes& order, DType dtype) {
  if (source.shape() == shape && source.dtype() == dtype && source.is_packed(order) &&
      alignment_of(source) >= load_bytes)
    return source;
  Tensor result = Tensor::empty(shape, order, {dtype, Device::cuda});
  pad_into(source, result);
  return result;
}

}  // namespace mantissa::ops::cuda
