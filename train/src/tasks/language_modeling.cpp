#include "mantissa/train/language_modeling.h"

#include "tasks/micro_batches.h"
#include "tasks/test_metrics.h"

#include "mantissa/autograd/tape.h"
#include "mantissa/data/loader.h"
#include "mantissa/train/data_parallel.h"
#include "mantissa/train/interruption.h"

namespace mantissa::train {

LanguageModelingTask::LanguageModelingTask(Loss loss, data::WindowLoader train, data::WindowLoader test,
                                           LanguageModelingOptions options)
    : loss_(std::move(loss)), train_(std::move(train)), test_(std::move(test)), options_(std::move(options)) {
  check_accumulation(options_.grad_accum_steps);
}

int64_t LanguageModelingTask::batches_per_epoch() const {
  return data::count_batches(train_.batches_per_epoch(), options_.grad_accum_steps, /*drop_last=*/false);
}

int64_t LanguageModelingTask::select_batch(int64_t epoch, int64_t index) {
  micro_batches_.clear();
  sizes_.clear();
  int64_t tokens = 0;
  const IndexRange batches = batches_of_step(index, options_.grad_accum_steps, train_.batches_per_epoch());
  for (int64_t batch = batches.begin; batch < batches.end; ++batch) {
    const data::TokenBatch& own = micro_batches_.emplace_back(train_.own_share(epoch, batch));
    tokens += train_.targets_in(batch);
    if (options_.grad_accum_steps > 1)
      sizes_.push_back(micro_batch_weight(own.target_tokens, own.targets.size(0) < train_.samples_in(batch)));
  }
  return tokens;
}

Tensor LanguageModelingTask::micro_batch_loss(size_t index) {
  if (index >= micro_batches_.size()) throw Error("loss: select_batch() has made no micro-batch ", index);
  return loss_(micro_batches_[index], {.label_smoothing = options_.label_smoothing});
}

Tensor LanguageModelingTask::loss() { return mean_of_micro_batches(*this); }

Metrics LanguageModelingTask::measure(const data::WindowLoader& windows) const {
  const NoGrad no_grad;
  double loss = 0, tokens = 0;
  for (int64_t index = ranks().index; index < windows.batches_per_epoch(); index += ranks().count) {
    throw_if_interrupted();
    loss += loss_(windows.batch(0, index), {.reduction = Reduction::sum}).item();
    tokens += static_cast<double>(windows.targets_in(index));
  }
  const std::vector<double> totals = sum_over_ranks({tokens, loss});
  return {{"loss", totals[1] / totals[0]}, {"perplexity", std::exp(totals[1] / totals[0])}};
}

Metrics LanguageModelingTask::validate() {
  return options_.validation ? named_metrics(validation_prefix, measure(*options_.validation)) : Metrics();
}

Metrics LanguageModelingTask::evaluate() { return named_metrics("test_", measure(test_)); }

Metrics LanguageModelingTask::evaluate_finally() { return require_finite_loss(evaluate()); }

}  // namespace mantissa::train
