#pragma once

#include "cuda/cudnn/graph.h"

#include "mantissa/ops/attention.h"

// cuDNN finds its flash kernels by matching these graphs against patterns, so the order of their operations
// matters, and so do some that change no value. All tensors have rank 4.

namespace mantissa::ops::cuda {

/// Writes `attended.output` and `attended.log_sums`. Every query must see a key.
Graph attention_graph(const AttentionOperands& operands, const FlashAttended& attended,
                      const AttentionRule& rule);

Graph attention_backward_graph(const Tensor& grad, const AttentionOperands& operands,
                               const FlashAttended& attended, const AttentionRule& rule,
                               const AttentionOperands& gradients);

}  // namespace mantissa::ops::cuda
