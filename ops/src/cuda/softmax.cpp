#include "cuda/kernels/softmax.h"

#include "cuda/queue.h"

namespace mantissa::ops::cuda {
namespace {

Axes row_major(const Tensor& tensor) { return Axes::iota(tensor.rank()); }

ScoreRows rows_of(const Classification& problem) {
  return {.scores = reader(problem.scores, row_major(problem.scores)),
          .targets = reader(problem.targets, row_major(problem.targets)),
          .class_weights = reader(problem.class_weights, {0}),
          .classes = problem.scores.size(-1),
          .ignore_index = problem.ignore_index,
          .smoothing = problem.label_smoothing,
          .scores_are_logits = problem.scores_are_logits};
}

void raise_bad_target(const mantissa::detail::IndexFault& fault) {
  throw_bad_target(fault.index, fault.position, fault.bound);
}

}  // namespace

void softmax(SoftmaxKind kind, const Tensor& input, int axis, Tensor& result) {
  const Axes order = with_axes_last(result.memory_order(), {axis});
  const int64_t length = result.size(axis);
  for_each_team(
      result.numel() / length, team_for(length),
      Softmax{reader(input, order), writer(result, order), length, kind == SoftmaxKind::log_probabilities});
}

void softmax_backward(SoftmaxKind kind, const Tensor& grad, const Tensor& output, int axis, Tensor& result) {
  const Axes order = with_axes_last(result.memory_order(), {axis});
  const int64_t length = result.size(axis);
  for_each_team(result.numel() / length, team_for(length),
                SoftmaxBackward{reader(grad, order), reader(output, order), writer(result, order), length,
                                kind == SoftmaxKind::log_probabilities});
}

void classification_loss(const Classification& problem, RowLosses& result) {
  for_each_team(problem.targets.numel(), team_for(problem.scores.size(-1)),
                ClassificationLoss{rows_of(problem), mutable_data_of<float>(result.losses),
                                   mutable_data_of<float>(result.weights),
                                   &gpu().properties().signals_on_device->fault, raise_bad_target});
}

void classification_loss_backward(const Classification& problem, const Tensor& grad, Tensor& result) {
  for_each_team(problem.targets.numel(), team_for(problem.scores.size(-1)),
                ClassificationLossBackward{rows_of(problem),
                                           reader(grad, row_major(problem.targets), problem.targets.shape()),
                                           writer(result, row_major(result))});
}

}  // namespace mantissa::ops::cuda
