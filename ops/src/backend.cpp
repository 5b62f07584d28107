#include "backend.h"

#include <atomic>
#include <utility>

#include "cpu/kernels.h"

#include "mantissa/ops/runtime.h"

namespace mantissa {
namespace ops {

#define MANTISSA_MEMBER(name) .name = (name),
namespace cpu {
constexpr Backend table{MANTISSA_BACKEND_MEMBERS(MANTISSA_MEMBER)};
}
#ifdef MANTISSA_HAS_CUDA
namespace cuda {
MANTISSA_BACKEND_MEMBERS(MANTISSA_DECLARE_KERNEL)
constexpr Backend table{MANTISSA_BACKEND_MEMBERS(MANTISSA_MEMBER)};
}  // namespace cuda
#endif

namespace {

thread_local KernelNote last_kernel;
thread_local GuardStack<bool> tf32_choices;
std::atomic<bool> deterministic = true;

}  // namespace

const Backend& backend(Device device) {
#ifdef MANTISSA_HAS_CUDA
  if (device == Device::cuda) return cuda::table;
#else
  require_available(device);
#endif
  return cpu::table;
}

Tf32Guard::Tf32Guard(bool allowed) : guard_(tf32_choices, allowed) {}

bool tf32_allowed() { return tf32_choices.innermost_or(false); }

Tensor as_factor(const Tensor& operand) {
  const bool emulates = tf32_allowed() && operand.dtype() == DType::f32 && !has_native_tf32(operand.device());
  return emulates ? map(Formula::to_tf32, DType::f32, operand) : operand;
}

void note_kernel(std::string_view name, DType operands) { last_kernel = {name, operands, tf32_allowed()}; }

KernelNote take_kernel_note() { return std::exchange(last_kernel, {}); }

}  // namespace ops

bool has_native_products(Device device, DType dtype) {
  return ops::backend(device).has_native_products(dtype);
}

bool has_native_tf32(Device device) { return ops::backend(device).has_native_tf32(); }

bool is_deterministic() { return ops::deterministic; }

void set_deterministic(bool deterministic) { ops::deterministic = deterministic; }

}  // namespace mantissa
