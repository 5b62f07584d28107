#pragma once

#include <functional>

#include "mantissa/data/image_loader.h"
#include "mantissa/train/task.h"

namespace mantissa::train {

/// Image classification under cross-entropy. It evaluates "test_accuracy", as a fraction, and "test_loss".
class ClassificationTask final : public Task {
 public:
  using Logits = std::function<Tensor(const Tensor& images)>;

  /// The test images are normalised as `options` says, and never shuffled or augmented.
  ClassificationTask(Logits logits, const data::ImageData& data, const data::ImageLoaderOptions& options,
                     double label_smoothing = 0);

  int64_t batches_per_epoch() const override { return train_.batches_per_epoch(); }
  int64_t select_batch(int64_t epoch, int64_t index) override;
  Tensor loss() override;
  Metrics evaluate() override;

 private:
  Logits logits_;
  data::ImageLoader train_;
  data::ImageLoader test_;
  double label_smoothing_;
  data::Batch batch_;
};

}  // namespace mantissa::train
