#pragma once

#include <optional>

#include "mantissa/autograd/rounder.h"
#include "mantissa/ops/attention.h"

namespace mantissa::detail {

/// Attention as two products around a softmax, for what no flash kernel takes. It works through long
/// sequences in blocks of queries, unless it must round or drop the weights as one tensor.
class AttentionInProducts {
 public:
  /// For the query, the key, the value and the bias.
  using Gradients = std::array<Tensor, 4>;
  using GradientDTypes = std::array<std::optional<DType>, 4>;

  AttentionInProducts(const ops::AttentionOperands& operands, ops::AttentionMasks masks,
                      const ops::AttentionRule& rule, const Rounder& rounder);

  /// Packed, as each product would otherwise pack them for itself.
  const ops::AttentionOperands& operands() const { return operands_; }

  struct Attended {
    Tensor output;
    Tensor weights;  ///< Undefined after several blocks.
  };
  Attended forward(DType dtype) const;
  /// Finds the weights again if `kept` is undefined.
  Gradients backward(const Tensor& given_grad, const Tensor& kept, const GradientDTypes& wanted) const;

 private:
  int64_t block_size() const;
  /// The same problem for some of the queries, without the keys that a causal mask hides from them all.
  AttentionInProducts block(int64_t first, int64_t end) const;
  Gradients backward_in_blocks(const Tensor& grad, const GradientDTypes& wanted) const;

  /// The query heads that share keys become the rows of one matrix.
  Tensor by_key_head(const Tensor& by_query_head) const;
  Tensor weigh() const;
  Tensor dropped(const Tensor& weights) const;

  ops::AttentionOperands operands_;
  ops::AttentionMasks masks_;
  const ops::AttentionRule& rule_;
  const Rounder& rounder_;
};

}  // namespace mantissa::detail
