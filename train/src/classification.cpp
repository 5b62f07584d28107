#include "mantissa/train/classification.h"

#include "mantissa/autograd/functions.h"
#include "mantissa/autograd/tape.h"
#include "mantissa/train/interruption.h"

namespace mantissa::train {
namespace {

constexpr int64_t test_batch_size = 200;

}  // namespace

ClassificationTask::ClassificationTask(Logits logits, const data::ImageData& data,
                                       const data::ImageLoaderOptions& options, double label_smoothing)
    : logits_(std::move(logits)),
      train_(data.train, options),
      test_(data.test, {.batch_size = test_batch_size,
                        .shuffle = false,
                        .mean = options.mean,
                        .deviation = options.deviation,
                        .device = options.device}),
      label_smoothing_(label_smoothing) {}

int64_t ClassificationTask::select_batch(int64_t epoch, int64_t index) {
  batch_ = train_.batch(epoch, index);
  return batch_.targets.numel();
}

Tensor ClassificationTask::loss() {
  return cross_entropy(logits_(batch_.inputs), batch_.targets, {.label_smoothing = label_smoothing_});
}

Metrics ClassificationTask::evaluate() {
  const NoGrad no_grad;
  double loss = 0;
  double correct = 0;
  double count = 0;
  for (const auto& [images, labels] : test_) {
    throw_if_interrupted();
    const Tensor logits = logits_(images);
    const auto size = static_cast<double>(labels.numel());
    loss += cross_entropy(logits, labels).item() * size;
    correct += sum(argmax(logits, 1) == labels).item<double>();
    count += size;
  }
  return {{"test_accuracy", correct / count}, {"test_loss", loss / count}};
}

}  // namespace mantissa::train
