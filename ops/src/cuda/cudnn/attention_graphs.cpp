#include "cuda/cudnn/attention_graphs.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/float_math.h"
#include "mantissa/ops/runtime.h"

namespace mantissa::ops::cuda {
namespace {

using Value = Graph::Value;

Value times(Graph& graph, Value x, std::optional<Value> factor) {
  return factor ? graph.map(CUDNN_POINTWISE_MUL, x, factor) : x;
}

Value input_columns(Graph& graph, const Tensor& rows) { return graph.input(view::transpose(rows, 2, 3)); }

Value biased(Graph& graph, Value scores, const Tensor& bias) {
  return bias.defined() ? graph.map(CUDNN_POINTWISE_ADD, scores, graph.input(bias)) : scores;
}

Value hide_later_keys(Graph& graph, Value scores, const AttentionRule& rule) {
  return rule.causal ? graph.lower_triangle(scores, graph.scalar(-math::infinity)) : scores;
}

/// Both are absent without dropout.
struct DropoutFactors {
  DropoutFactors(Graph& graph, const FlashAttended& attended, const AttentionRule& rule) {
    if (!rule.dropout) return;
    keeps = graph.input(attended.dropout_keeps);
    scale = graph.scalar(rule.dropout->kept_scale);
  }

  std::optional<Value> keeps, scale;
};

Tensor scratch(const Shape& shape) { return Tensor::empty(shape, {DType::f32, Device::cuda}); }

}  // namespace

Graph attention_graph(const AttentionOperands& operands, const FlashAttended& attended,
                      const AttentionRule& rule) {
  Graph graph;
  const Value query = graph.input(operands.query);
  const Value products = graph.matmul(query, input_columns(graph, operands.key));
  const Value scaled = times(graph, products, graph.scalar(static_cast<float>(rule.scale)));
  const Value scores = hide_later_keys(graph, biased(graph, scaled, attended.mask_bias), rule);

  const Value largest = graph.reduce_rows(CUDNN_REDUCE_TENSOR_MAX, scores);
  const Value odds = graph.map(CUDNN_POINTWISE_EXP, graph.map(CUDNN_POINTWISE_SUB, scores, largest));
  const Value total = graph.reduce_rows(CUDNN_REDUCE_TENSOR_ADD, odds);
  graph.store(graph.map(CUDNN_POINTWISE_ADD, largest, graph.map(CUDNN_POINTWISE_LOG, total)),
              attended.normalisers);
  const Value weights = graph.map(CUDNN_POINTWISE_DIV, odds, total);

  const DropoutFactors dropout(graph, attended, rule);
  const Value kept =
      graph.narrow(times(graph, times(graph, weights, dropout.scale), dropout.keeps), graph.operand_dtype());
  graph.store(graph.matmul(kept, graph.input(operands.value)), attended.output);
  return graph;
}

// With weights P = exp(scores - normalisers), the scores' gradient is P (dP - sum(P dP)) along each row, and
// that sum equals the output's row times its gradient's.
Graph attention_backward_graph(const Tensor& grad, const AttentionOperands& operands,
                               const FlashAttended& attended, const AttentionRule& rule,
                               const AttentionOperands& gradients) {
  Graph graph;
  const Value query = graph.input(operands.query), key_columns = input_columns(graph, operands.key);
  const Value output_grad = graph.input(grad), scale = graph.scalar(static_cast<float>(rule.scale));
  const DropoutFactors dropout(graph, attended, rule);
  const auto narrow_transpose = [&](Value x) {
    return graph.narrow(graph.transpose(x), graph.operand_dtype());
  };

  // Dropout's scale is taken out of the sums, and applied after the difference.
  const Value sums =
      graph.reduce_rows(CUDNN_REDUCE_TENSOR_ADD, times(graph, output_grad, graph.input(attended.output)));
  const Value kept_share = graph.scalar(rule.dropout ? 1 / rule.dropout->kept_scale : 1);
  const Value row_sums = graph.store(times(graph, sums, kept_share), scratch(attended.normalisers.shape()));

  const Value scores =
      biased(graph, times(graph, graph.matmul(query, key_columns), scale), attended.mask_bias);
  const Value logs = graph.map(CUDNN_POINTWISE_SUB, scores, graph.input(attended.normalisers));
  const Value weights = graph.map(CUDNN_POINTWISE_EXP, hide_later_keys(graph, logs, rule));
  const Value kept = times(graph, times(graph, weights, dropout.keeps), dropout.scale);
  graph.store(graph.matmul(narrow_transpose(kept), output_grad), gradients.value);

  const Value weight_grad =
      times(graph, graph.matmul(output_grad, input_columns(graph, operands.value)), dropout.keeps);
  const Value centred = graph.map(CUDNN_POINTWISE_SUB, weight_grad, row_sums);
  const Value score_grad = times(graph, times(graph, times(graph, centred, weights), dropout.scale), scale);
  graph.store(graph.matmul(narrow_transpose(score_grad), query), gradients.key);

  // No numerical note tells these two apart. Given an f32 buffer, cuDNN adds to it atomically; without one,
  // it keeps the scores' gradient in its workspace for a separate product.
  Value query_grad = graph.matmul(score_grad, graph.transpose(key_columns));
  if (!is_deterministic())
    query_grad =
        graph.map(CUDNN_POINTWISE_IDENTITY, graph.store(query_grad, scratch(operands.query.shape())));
  graph.store(query_grad, gradients.query);
  return graph;
}

}  // namespace mantissa::ops::cuda
