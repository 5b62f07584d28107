#include "mantissa/train/translation.h"

#include "tasks/micro_batches.h"
#include "tasks/test_metrics.h"

#include "mantissa/autograd/functions.h"
#include "mantissa/autograd/tape.h"
#include "mantissa/train/data_parallel.h"
#include "mantissa/train/interruption.h"

namespace mantissa::train {

TranslationTask::TranslationTask(Logits logits, data::TextLoader train, data::TextLoader test,
                                 double label_smoothing, TranslationOptions options)
    : logits_(std::move(logits)),
      train_(std::move(train)),
      test_(std::move(test)),
      label_smoothing_(label_smoothing),
      options_(std::move(options)) {
  check_accumulation(options_.grad_accum_steps);
}

int64_t TranslationTask::batches_per_epoch() const {
  return data::count_batches(train_.batches_per_epoch(), options_.grad_accum_steps, /*drop_last=*/false);
}

int64_t TranslationTask::select_batch(int64_t epoch, int64_t index) {
  micro_batches_.clear();
  int64_t pairs = 0;
  const IndexRange batches = batches_of_step(index, options_.grad_accum_steps, train_.batches_per_epoch());
  for (int64_t batch = batches.begin; batch < batches.end; ++batch)
    pairs += micro_batches_.emplace_back(train_.own_share(epoch, batch)).pairs_on_all_ranks;
  return pairs;
}

std::vector<int64_t> TranslationTask::micro_batch_sizes() const {
  if (options_.grad_accum_steps == 1) return {};
  std::vector<int64_t> sizes(micro_batches_.size());
  std::ranges::transform(micro_batches_, sizes.begin(), [](const data::TextBatch& batch) {
    return micro_batch_weight(batch.target_tokens, batch.targets.size(0) < batch.pairs_on_all_ranks);
  });
  return sizes;
}

Tensor TranslationTask::micro_batch_loss(size_t index) {
  if (index >= micro_batches_.size()) throw Error("loss: select_batch() has made no micro-batch ", index);
  const data::TextBatch& batch = micro_batches_[index];
  return cross_entropy(flatten(logits_(batch), 0, 1), flatten(batch.targets),
                       {.label_smoothing = label_smoothing_});
}

Tensor TranslationTask::loss() { return mean_of_micro_batches(*this); }

Metrics TranslationTask::measure(data::TextLoader& pairs) {
  const NoGrad no_grad;
  double loss = 0;
  double correct = 0;
  double tokens = 0;
  for (int64_t index = ranks().index; index < pairs.batches_per_epoch(); index += ranks().count) {
    throw_if_interrupted();
    const data::TextBatch batch = pairs.batch(0, index);
    const Tensor logits = flatten(logits_(batch), 0, 1);
    const Tensor targets = flatten(batch.targets);
    loss += cross_entropy(logits, targets).item() * static_cast<double>(batch.target_tokens);
    correct += sum(argmax(logits, 1) == targets).item<double>();
    tokens += static_cast<double>(batch.target_tokens);
  }
  const std::vector<double> totals = sum_over_ranks({tokens, loss, correct});
  return {{"loss", totals[1] / totals[0]}, {"token_accuracy", totals[2] / totals[0]}};
}

Metrics TranslationTask::validate() {
  return options_.validation ? named_metrics(validation_prefix, measure(*options_.validation)) : Metrics();
}

Metrics TranslationTask::evaluate() { return named_metrics("test_", measure(test_)); }

Metrics TranslationTask::evaluate_finally() { return require_finite_loss(evaluate()); }

}  // namespace mantissa::train
