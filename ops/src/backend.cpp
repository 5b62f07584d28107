#include "backend.h"

#include <atomic>
#include <utility>

#include "mantissa/core/context.h"
#include "mantissa/ops/runtime.h"

namespace mantissa::ops {

MANTISSA_KERNEL(has_native_products, bool(DType dtype))
MANTISSA_KERNEL(has_native_tf32, bool())

}  // namespace mantissa::ops

namespace mantissa {
namespace ops {

namespace {

thread_local KernelNote last_kernel;
std::atomic<bool> deterministic = true;

}  // namespace

Tf32Guard::Tf32Guard(bool allowed) : guard_(mantissa::detail::context().tf32, allowed) {}

bool tf32_allowed() { return mantissa::detail::context().tf32.innermost_or(false); }

void refuse_gelu(std::string_view op, Activation activation) {
  if (activation == Activation::gelu) throw Error(op, ": this kernel has no GELU; apply one to its result");
}

Tensor as_factor(const Tensor& operand) {
  const bool emulates = tf32_allowed() && operand.dtype() == DType::f32 && !has_native_tf32(operand.device());
  return emulates ? map(Formula::to_tf32, DType::f32, operand) : operand;
}

void note_kernel(std::string_view name, DType operands) { last_kernel = {name, operands, tf32_allowed()}; }

KernelNote take_kernel_note() { return std::exchange(last_kernel, {}); }

}  // namespace ops

bool has_native_products(Device device, DType dtype) {
  require_available(device);
  return ops::has_native_products_kernel(device)(dtype);
}

bool has_native_tf32(Device device) {
  require_available(device);
  return ops::has_native_tf32_kernel(device)();
}

bool is_deterministic() { return ops::deterministic; }

void set_deterministic(bool deterministic) { ops::deterministic = deterministic; }

}  // namespace mantissa
