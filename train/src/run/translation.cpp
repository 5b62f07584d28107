#include "mantissa/train/translation.h"

#include "run/test_metrics.h"

#include "mantissa/autograd/functions.h"
#include "mantissa/autograd/tape.h"
#include "mantissa/train/data_parallel.h"
#include "mantissa/train/interruption.h"

namespace mantissa::train {

TranslationTask::TranslationTask(Logits logits, data::TextLoader train, data::TextLoader test,
                                 double label_smoothing)
    : logits_(std::move(logits)),
      train_(std::move(train)),
      test_(std::move(test)),
      label_smoothing_(label_smoothing) {}

int64_t TranslationTask::select_batch(int64_t epoch, int64_t index) {
  batch_ = train_.own_share(epoch, index);
  return batch_.pairs_on_all_ranks;
}

Tensor TranslationTask::loss() {
  return cross_entropy(flatten(logits_(batch_), 0, 1), flatten(batch_.targets),
                       {.label_smoothing = label_smoothing_});
}

Metrics TranslationTask::evaluate() {
  const NoGrad no_grad;
  double loss = 0;
  double correct = 0;
  double tokens = 0;
  for (int64_t index = ranks().index; index < test_.batches_per_epoch(); index += ranks().count) {
    throw_if_interrupted();
    const data::TextBatch batch = test_.batch(0, index);
    const Tensor logits = flatten(logits_(batch), 0, 1);
    const Tensor targets = flatten(batch.targets);
    loss += cross_entropy(logits, targets).item() * static_cast<double>(batch.target_tokens);
    correct += sum(argmax(logits, 1) == targets).item<double>();
    tokens += static_cast<double>(batch.target_tokens);
  }
  const std::vector<double> totals = sum_over_ranks({tokens, loss, correct});
  return nan_unless_loss_is_finite(
      {{"test_loss", totals[1] / totals[0]}, {"test_token_accuracy", totals[2] / totals[0]}});
}

Metrics TranslationTask::evaluate_finally() { return require_finite_loss(evaluate()); }

}  // namespace mantissa::train
