#include "functions/attention/in_products.h"

#include "functions/products/product.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"
#include "mantissa/ops/softmax.h"

namespace mantissa::detail {
namespace {

using ops::Formula;

constexpr ops::SoftmaxKind probabilities = ops::SoftmaxKind::probabilities;

Tensor swap_last_axes(const Tensor& matrices) { return view::transpose(matrices, -2, -1); }

Shape with_columns(Shape shape, int64_t columns) {
  shape.back() = columns;
  return shape;
}

/// The part of a mask, or of its gradient, that a block of the scores reads.
Tensor part_of_mask(Tensor mask, int64_t first_query, int64_t end_query, int64_t keys) {
  if (!mask.defined()) return mask;
  if (mask.rank() > 1 && mask.size(-2) > 1) mask = view::slice(mask, -2, first_query, end_query);
  return mask.rank() > 0 && mask.size(-1) > 1 ? view::slice(mask, -1, 0, keys) : mask;
}

/// Heads whose rows are packed may lie apart, as those of a cache do.
Tensor with_packed_heads(const Tensor& heads) {
  const bool is_packed = heads.strides().back() == 1 && heads.strides()[heads.rank() - 2] == heads.size(-1);
  return is_packed ? heads : ops::contiguous(heads);
}

}  // namespace

AttentionInProducts::AttentionInProducts(const ops::AttentionOperands& operands, ops::AttentionMasks masks,
                                         const ops::AttentionRule& rule, const Rounder& rounder)
    : operands_{ops::contiguous(operands.query), with_packed_heads(operands.key),
                with_packed_heads(operands.value)},
      masks_(std::move(masks)),
      rule_(rule),
      rounder_(rounder) {}

int64_t AttentionInProducts::block_size() const {
  constexpr int64_t least_queries = 64;
  const int64_t most_scores = int64_t{1} << (operands_.query.device() == Device::cpu ? 20 : 26);
  const int64_t queries = operands_.query.size(-2), scores = element_count(operands_.score_shape());
  if (rounder_.rounding() != nullptr || rule_.dropout || scores <= most_scores) return queries;
  return std::clamp(most_scores / (scores / queries), std::min(least_queries, queries), queries);
}

AttentionInProducts AttentionInProducts::block(int64_t first, int64_t end) const {
  const auto& [query, key, value] = operands_;
  const int64_t keys = std::max<int64_t>(key.size(-2) - (rule_.causal ? query.size(-2) - end : 0), 0);
  return {
      {view::slice(query, -2, first, end), view::slice(key, -2, 0, keys), view::slice(value, -2, 0, keys)},
      {part_of_mask(masks_.visible, first, end, keys), part_of_mask(masks_.bias, first, end, keys)},
      rule_,
      rounder_};
}

AttentionInProducts::Attended AttentionInProducts::forward(DType dtype) const {
  const Shape shape = with_columns(operands_.query.shape(), operands_.value.size(-1));
  const int64_t queries = operands_.query.size(-2), size = block_size();
  if (size < queries) {
    const Tensor output = Tensor::empty(shape, {dtype, operands_.query.device()});
    for (int64_t first = 0; first < queries; first += size) {
      const int64_t end = std::min(first + size, queries);
      ops::copy(block(first, end).forward(dtype).output, view::slice(output, -2, first, end));
    }
    return {output};
  }
  const Tensor weights = weigh();
  const Matmul mixing(weights.shape(), operands_.value.shape());
  Product mixed(mixing, rounder_.for_product(1));
  return {ops::reshape(mixed.output(dropped(weights), operands_.value, dtype), shape), weights};
}

AttentionInProducts::Gradients AttentionInProducts::backward(const Tensor& given_grad, const Tensor& kept,
                                                             const GradientDTypes& wanted) const {
  if (block_size() < operands_.query.size(-2)) return backward_in_blocks(given_grad, wanted);
  const Tensor grad = by_key_head(ops::contiguous(given_grad)), weights = kept.defined() ? kept : weigh();
  const Tensor query = by_key_head(operands_.query), columns = swap_last_axes(operands_.key);
  const Matmul mixing(weights.shape(), operands_.value.shape());
  Product mixed(mixing, rounder_.for_product(1));
  Gradients found;
  if (wanted[2]) found[2] = mixed.weight_gradient(grad, {dropped(weights)}, *wanted[2]);
  if (!wanted[0] && !wanted[1] && !wanted[3]) return found;

  const Tensor weight_grad = dropped(mixed.input_gradient(grad, {operands_.value}, DType::f32));
  const Tensor score_grad = ops::softmax_backward(probabilities, weight_grad, weights, weights.rank() - 1);
  if (wanted[3])
    found[3] = ops::clone(
        ops::sum_to(ops::reshape(score_grad, operands_.score_shape()), masks_.bias.shape(), *wanted[3]));
  ops::map_into(Formula::mul, score_grad, score_grad, ops::number(rule_.scale));
  const Matmul scoring(query.shape(), columns.shape(), /*is_transposed=*/true);
  const auto scored = [&] { return Product(scoring, rounder_); };
  if (wanted[0])
    found[0] =
        ops::reshape(scored().input_gradient(score_grad, {columns}, *wanted[0]), operands_.query.shape());
  if (wanted[1]) found[1] = swap_last_axes(scored().weight_gradient(score_grad, {query}, *wanted[1]));
  return found;
}

AttentionInProducts::Gradients AttentionInProducts::backward_in_blocks(const Tensor& grad,
                                                                       const GradientDTypes& wanted) const {
  const std::array inputs{operands_.query, operands_.key, operands_.value, masks_.bias};
  Gradients totals;
  GradientDTypes wide;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!wanted[i]) continue;
    wide[i] = DType::f32;
    totals[i] = zeros(inputs[i].shape(), {DType::f32, grad.device()});
  }
  const int64_t queries = operands_.query.size(-2), size = block_size();
  for (int64_t first = 0; first < queries; first += size) {
    const int64_t end = std::min(first + size, queries);
    const AttentionInProducts part = block(first, end);
    const Gradients terms = part.backward(view::slice(grad, -2, first, end), {}, wide);
    const int64_t keys = part.operands_.key.size(-2);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!wanted[i]) continue;
      const Tensor total = i == 3 ? part_of_mask(totals[i], first, end, keys)
                                  : view::slice(totals[i], -2, i == 0 ? first : 0, i == 0 ? end : keys);
      ops::map_into(Formula::add, total, total, terms[i]);
    }
  }
  return totals;
}

Tensor AttentionInProducts::by_key_head(const Tensor& by_query_head) const {
  if (operands_.group() == 1) return by_query_head;
  Shape shape = with_columns(operands_.key.shape(), by_query_head.size(-1));
  shape[shape.size() - 2] = operands_.group() * operands_.query.size(-2);
  return ops::reshape(by_query_head, shape);
}

Tensor AttentionInProducts::weigh() const {
  const Tensor query = by_key_head(operands_.query), columns = swap_last_axes(operands_.key);
  const Matmul scoring(query.shape(), columns.shape());
  const Tensor scores =
      ops::reshape(Product(scoring, rounder_).output(query, columns, DType::f32), operands_.score_shape());
  const Tensor visible = ops::visible_keys(operands_, masks_, rule_.causal);
  ops::map_into(Formula::masked_score, scores, scores, visible.defined() ? visible : ops::number(1),
                ops::number(rule_.scale));
  if (masks_.bias.defined()) ops::map_into(Formula::add, scores, scores, masks_.bias);
  const Tensor weights = ops::softmax(probabilities, scores, scores.rank() - 1);
  // A row with no visible key is NaN until here.
  if (visible.defined()) ops::map_into(Formula::where, weights, visible, weights, ops::number(0));
  return by_key_head(weights);
}

Tensor AttentionInProducts::dropped(const Tensor& weights) const {
  if (!rule_.dropout) return weights;
  return ops::reshape(ops::dropout(ops::reshape(weights, {weights.numel()}), *rule_.dropout, DType::f32),
                      weights.shape());
}

}  // namespace mantissa::detail
