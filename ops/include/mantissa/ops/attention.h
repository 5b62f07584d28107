#pragma once

#include <optional>

#include "mantissa/ops/dropout.h"

// Attention in one call for each pass, which keeps the scores out of memory. It computes them in f32,
// and rounds the weights and the scores' gradients to the operands' dtype before it multiplies by them.
// Either pass gives nothing where the device has no such kernel for its operands.

namespace mantissa::ops {

/// [..., queries, depth], [..., keys, depth] and [..., keys, width], or their gradients.
struct AttentionOperands {
  Tensor query, key, value;
};

struct AttentionRule {
  double scale = 1;
  /// A query sees no key of a higher index. It needs as many queries as keys.
  bool causal = false;
  std::optional<DropoutMask> dropout;  ///< It counts the weights in row-major order.
};

/// The output, and what else the backward pass needs.
struct FlashAttended {
  Tensor output;
  Tensor log_sums;              ///< Of each query's exponentiated scores.
  Tensor mask_bias, sees_keys;  ///< Undefined without a mask.
  Tensor dropout_keeps;         ///< Undefined without dropout.
};

/// `visible` is undefined, or booleans that broadcast to the scores and already hide what `rule.causal` does.
/// A query that sees no key gives zeros. Heads that are views of [batch, length, heads, depth] are not
/// copied, and their results are laid out alike.
std::optional<FlashAttended> flash_attention(const AttentionOperands& operands, const Tensor& visible,
                                             const AttentionRule& rule);

std::optional<AttentionOperands> flash_attention_backward(const Tensor& grad,
                                                          const AttentionOperands& operands,
                                                          const FlashAttended& attended,
                                                          const AttentionRule& rule);

}  // namespace mantissa::ops
