#include "cuda/amax.h"
#include "cuda/kernels/classification.h"
#include "cuda/views/choice.h"

#include "mantissa/core/view.h"

namespace mantissa::ops::cuda {
namespace {

Axes row_major(const Tensor& tensor) { return Axes::iota(tensor.rank()); }

/// Calls `use` with the ScoreRows that fit the scores and their `gradient`, which may be undefined.
template <class Use>
void with_score_rows(const Classification& problem, const Tensor& normalisers, const Tensor& gradient,
                     Use use) {
  const Tensor targets = packed(problem.targets, row_major(problem.targets), DType::i64);
  const Tensor weights =
      problem.class_weights.defined() ? packed(problem.class_weights, {0}, DType::f32) : Tensor();
  const Axes order = row_major(problem.scores);
  const int64_t classes = problem.scores.size(-1);
  const ViewChoice choice =
      weights.defined() ? ViewChoice() : choose_row_view({problem.scores, gradient}, order, classes);
  with_unmixed_view(choice, [&]<class View>(View) {
    use(ScoreRows<View>{.scores = reader<View>(problem.scores, order),
                        .targets = data_of<int64_t>(targets),
                        .class_weights = data_of<float>(weights),
                        .classes = classes,
                        .ignore_index = problem.ignore_index,
                        .smoothing = problem.label_smoothing,
                        .scores_are_logits = problem.scores_are_logits,
                        .normalisers = static_cast<Normaliser*>(const_cast<void*>(address_of(normalisers)))},
        team_for(classes / View::width));
  });
}

void raise_bad_target(const mantissa::detail::IndexFault& fault) {
  throw_bad_target(fault.index, fault.position, fault.bound);
}

}  // namespace

void softmax(SoftmaxKind kind, const Tensor& input, int axis, Tensor& result) {
  const Axes order = with_axes_last(result.memory_order(), {axis});
  const int64_t length = result.size(axis);
  with_unmixed_view(choose_row_view({result, input}, order, length), [&]<class View>(View) {
    for_each_team(result.numel() / length, team_for(length / View::width),
                  Softmax<View>{reader<View>(input, order), writer<View>(result, order), length,
                                kind == SoftmaxKind::log_probabilities});
  });
}

void softmax_backward(SoftmaxKind kind, const Tensor& grad, const Tensor& output, int axis, Tensor& result) {
  const Axes order = with_axes_last(result.memory_order(), {axis});
  const int64_t length = result.size(axis);
  with_unmixed_view(choose_row_view({result, grad, output}, order, length), [&]<class View>(View) {
    for_each_team(
        result.numel() / length, team_for(length / View::width),
        SoftmaxBackward<View>{reader<View>(grad, order), reader<View>(output, order),
                              writer<View>(result, order), length, kind == SoftmaxKind::log_probabilities});
  });
}

void classification_loss(const Classification& problem, RowLosses& result) {
  result.normalisers = Tensor::empty({problem.targets.numel(), 2}, result.losses.options());
  with_score_rows(problem, result.normalisers, {},
                  [&]<class View>(const ScoreRows<View>& rows, TeamSize team) {
                    for_each_team(problem.targets.numel(), team,
                                  ClassificationLoss<View>{rows, mutable_data_of<float>(result.losses),
                                                           mutable_data_of<float>(result.weights),
                                                           bad_index_report(raise_bad_target)});
                  });
}

void classification_loss_backward(const Classification& problem, const Tensor& normalisers,
                                  const Tensor& grad, Tensor& result) {
  const Tensor by_row =
      ops::reshape(view::broadcast_to(cast(grad, DType::f32), problem.targets.shape()), {-1});
  with_score_rows(problem, normalisers, result, [&]<class View>(const ScoreRows<View>& rows, TeamSize team) {
    for_each_team(problem.targets.numel(), team,
                  ClassificationLossBackward<View>{rows, data_of<float>(by_row), by_row.strides()[0],
                                                   writer<View>(result, row_major(result)),
                                                   amax_if_wanted(Producer::loss_gradient, result)});
  });
}

}  // namespace mantissa::ops::cuda
