#include "mantissa/ops/attention.h"

#include "backend.h"

namespace mantissa::ops {

MANTISSA_KERNEL(flash_attention, decltype(ops::flash_attention))
MANTISSA_KERNEL(flash_attention_backward, decltype(ops::flash_attention_backward))

// The CPU has no such kernels.

std::optional<FlashAttended> cpu::flash_attention(const AttentionOperands& /*operands*/,
                                                  const Tensor& /*visible*/, const AttentionRule& /*rule*/) {
  return {};
}

std::optional<AttentionOperands> cpu::flash_attention_backward(const Tensor& /*grad*/,
                                                               const AttentionOperands& /*operands*/,
                                                               const FlashAttended& /*attended*/,
                                                               const AttentionRule& /*rule*/) {
  return {};
}

std::optional<FlashAttended> flash_attention(const AttentionOperands& operands, const Tensor& visible,
                                             const AttentionRule& rule) {
  return flash_attention_kernel(operands.query.device())(operands, visible, rule);
}

std::optional<AttentionOperands> flash_attention_backward(const Tensor& grad,
                                                          const AttentionOperands& operands,
                                                          const FlashAttended& attended,
                                                          const AttentionRule& rule) {
  return flash_attention_backward_kernel(grad.device())(grad, operands, attended, rule);
}

}  // namespace mantissa::ops
