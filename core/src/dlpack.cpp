#include "mantissa/core/dlpack.h"

#include <dlpack/dlpack.h>

#include <algorithm>

#include "mantissa/core/error.h"
#include "mantissa/core/gpu.h"

namespace mantissa {
namespace {

// These came after the oldest header that is supported.
constexpr uint8_t bool_code = 6, e4m3fn_code = 10, e5m2_code = 12;

constexpr std::array<std::pair<DType, uint8_t>, 9> type_codes{{{DType::boolean, bool_code},
                                                               {DType::u8, kDLUInt},
                                                               {DType::i32, kDLInt},
                                                               {DType::i64, kDLInt},
                                                               {DType::e4m3, e4m3fn_code},
                                                               {DType::e5m2, e5m2_code},
                                                               {DType::f16, kDLFloat},
                                                               {DType::bf16, kDLBfloat},
                                                               {DType::f32, kDLFloat}}};

DType dtype_for(DLDataType type) {
  for (const auto& [dtype, code] : type_codes) {
    if (code == type.code && 8 * size_of(dtype) == type.bits && type.lanes == 1) return dtype;
  }
  throw InputError("from_dlpack: tensors have no dtype of code ", int{type.code}, " with ", int{type.bits},
                   " bits and ", int{type.lanes}, " lanes; convert it first, as to float32");
}

Device device_for(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu;
  if (device.device_type == kDLCUDA && device.device_id == detail::gpu().properties().ordinal)
    return Device::cuda;
  throw InputError("from_dlpack: the tensor is on device ", device.device_id, " of type ",
                   static_cast<int>(device.device_type), ", which is neither the CPU nor this process's GPU");
}

/// From the first element to past the last.
int64_t elements_spanned(const Shape& shape, const Strides& strides) {
  if (element_count(shape) == 0) return 0;
  int64_t span = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    int64_t reach = 0;
    if (strides[axis] < 0 || __builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
        reach > max_elements - span)
      throw InputError("from_dlpack: cannot take the strides ", strides,
                       "; make the tensor contiguous first");
    span += reach;
  }
  return span;
}

struct Loan {
  Tensor tensor;
  DLManagedTensor managed;
};

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& tensor) {
  synchronize(tensor.device());
  auto loan = std::make_unique<Loan>(Loan{tensor.detach()});
  detail::TensorState& state = loan->tensor.state();
  const uint8_t code = std::ranges::find(type_codes, state.dtype, &std::pair<DType, uint8_t>::first)->second;
  loan->managed = {.dl_tensor = {.data = const_cast<std::byte*>(tensor.bytes()),
                                 .device = tensor.device() == Device::cpu
                                               ? DLDevice{kDLCPU, 0}
                                               : DLDevice{kDLCUDA, detail::gpu().properties().ordinal},
                                 .ndim = tensor.rank(),
                                 .dtype = {code, static_cast<uint8_t>(8 * size_of(state.dtype)), 1},
                                 .shape = state.shape.begin(),
                                 .strides = state.strides.begin()},
                   .manager_ctx = loan.get(),
                   .deleter = [](DLManagedTensor* self) { delete static_cast<Loan*>(self->manager_ctx); }};
  return &loan.release()->managed;
}

Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) throw Error("from_dlpack: the pointer is null");
  const DLTensor& given = managed->dl_tensor;
  if (given.ndim < 0 || given.ndim > max_rank)
    throw InputError("from_dlpack: a tensor has at most ", max_rank, " axes, but this has ", given.ndim);
  const TensorOptions options{dtype_for(given.dtype), device_for(given.device)};
  Shape shape;
  for (int axis = 0; axis < given.ndim; ++axis) shape.push_back(given.shape[axis]);
  const bool is_empty = element_count(shape) == 0;
  Strides strides = packed_strides(shape, Axes::iota(given.ndim));
  for (int axis = 0; given.strides != nullptr && !is_empty && axis < given.ndim; ++axis) {
    if (shape[axis] > 1) strides[axis] = given.strides[axis];
  }
  const int64_t element = size_of(options.dtype), bytes = elements_spanned(shape, strides) * element;
  std::byte* first = is_empty ? nullptr : static_cast<std::byte*>(given.data) + given.byte_offset;
  if (reinterpret_cast<uintptr_t>(first) % element != 0)
    throw InputError("from_dlpack: the elements are not aligned to their size, ", element, " bytes");

  const Tensor whole = Tensor::empty({0}, options);
  whole.state().storage = std::make_shared<detail::Storage>(
      first, bytes, options.device, Allocation::Lender{managed, [](void* context) {
                                                         auto* lent = static_cast<DLManagedTensor*>(context);
                                                         if (lent->deleter != nullptr) lent->deleter(lent);
                                                       }});
  return whole.as_strided(shape, strides, 0);
}

}  // namespace mantissa
