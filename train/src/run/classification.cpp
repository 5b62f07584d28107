#include "mantissa/train/classification.h"

#include "run/test_metrics.h"

#include "mantissa/autograd/functions.h"
#include "mantissa/autograd/tape.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/train/data_parallel.h"
#include "mantissa/train/interruption.h"

namespace mantissa::train {
namespace {

/// No larger than a rank's share of a training batch, so that it fits where training does. But a few small
/// images cost next to no memory, and on a CPU a large batch gains nothing.
int64_t test_batch_size(const data::ImageSet& set, const data::ImageLoaderOptions& loading) {
  constexpr int64_t values_of_a_few = 100'000, most_on_a_cpu = 200;
  const int64_t few = values_of_a_few * set.size() / std::max<int64_t>(set.images.numel(), 1);
  const int64_t size = std::max({loading.batch_size / launched_ranks().count, few, int64_t{1}});
  return loading.device == Device::cpu ? std::min(size, most_on_a_cpu) : size;
}

data::ImageLoaderOptions split_by_default(data::ImageLoaderOptions options) {
  options.split_among_ranks = options.split_among_ranks.value_or(true);
  return options;
}

}  // namespace

ClassificationTask::ClassificationTask(Logits logits, const data::ImageData& data,
                                       const data::ImageLoaderOptions& loading, ClassificationOptions options)
    : logits_(std::move(logits)),
      train_(data.train, split_by_default(loading)),
      test_(data.test, {.batch_size = test_batch_size(data.test, loading),
                        .shuffle = false,
                        .mean = loading.mean,
                        .deviation = loading.deviation,
                        .reflect_edges = true,
                        .device = loading.device}),
      options_(std::move(options)) {}

int64_t ClassificationTask::select_batch(int64_t epoch, int64_t index) {
  if (options_.before_batch) options_.before_batch(epoch);
  batch_ = train_.batch(epoch, index);
  return train_.samples_in(index);
}

Tensor ClassificationTask::loss() {
  return cross_entropy(logits_(batch_.inputs), batch_.targets, {.label_smoothing = options_.label_smoothing});
}

Tensor ClassificationTask::mean_over_views(int64_t test_batch, const Tensor& plain_logits) {
  const auto logits_of = [&](const ops::Placement& view) {
    throw_if_interrupted();
    return ops::cast(logits_(test_.batch(0, test_batch, view).inputs), DType::f32);
  };
  Tensor total = (ops::cast(plain_logits, DType::f32) + logits_of({.mirrored = true})) * 2;
  // Mirroring a shifted image reverses its horizontal shift.
  for (const int64_t shift : {-1, 1})
    total = total + logits_of({shift, shift}) + logits_of({shift, -shift, true});
  return total / 8;
}

Metrics ClassificationTask::evaluate(bool with_augmentation) {
  const NoGrad no_grad;
  double loss = 0, right = 0, right_in_one_view = 0, count = 0;
  for (int64_t index = ranks().index; index < test_.batches_per_epoch(); index += ranks().count) {
    throw_if_interrupted();
    const data::Batch batch = test_.batch(0, index);
    const auto correct = [&](const Tensor& logits) {
      return sum(argmax(logits, 1) == batch.targets).item<double>();
    };
    Tensor logits = logits_(batch.inputs);
    if (with_augmentation) {
      right_in_one_view += correct(logits);
      logits = mean_over_views(index, logits);
    }
    const auto size = static_cast<double>(batch.targets.numel());
    loss += cross_entropy(logits, batch.targets).item() * size;
    right += correct(logits);
    count += size;
  }
  const std::vector<double> totals = sum_over_ranks({count, loss, right, right_in_one_view});
  Metrics metrics{{"test_loss", totals[1] / totals[0]}, {"test_accuracy", totals[2] / totals[0]}};
  if (with_augmentation) metrics["test_accuracy_one_view"] = totals[3] / totals[0];
  return nan_unless_loss_is_finite(metrics);
}

Metrics ClassificationTask::evaluate_finally() {
  return require_finite_loss(evaluate(options_.test_time_augmentation));
}

}  // namespace mantissa::train
