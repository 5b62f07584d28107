#pragma once

#include <functional>

#include "mantissa/data/image_loader.h"
#include "mantissa/train/task.h"

namespace mantissa::train {

struct ClassificationOptions {
  double label_smoothing = 0;
  /// Test-time augmentation. The last evaluation averages the logits of six views: the image with a weight of
  /// 1/2 and its two diagonal one-pixel shifts with 1/4 each, all with and without mirroring. It also gives
  /// "test_accuracy_one_view".
  bool test_time_augmentation = false;
  /// Called before each batch, for example to freeze a layer from some epoch on. Epochs count from 0.
  std::function<void(int64_t epoch)> before_batch;
};

/// Image classification under cross-entropy. It evaluates "test_accuracy", as a fraction, and "test_loss".
/// Where the logits are not finite those are NaN, which in the last evaluation is a DivergenceError.
class ClassificationTask final : public Task {
 public:
  using Logits = std::function<Tensor(const Tensor& images)>;

  /// The test images are normalised as `loading` says, and never shuffled or augmented at random.
  ClassificationTask(Logits logits, const data::ImageData& data, const data::ImageLoaderOptions& loading,
                     ClassificationOptions options = {});

  int64_t batches_per_epoch() const override { return train_.batches_per_epoch(); }
  int64_t select_batch(int64_t epoch, int64_t index) override;
  Tensor loss() override;
  Metrics evaluate() override { return evaluate(/*with_augmentation=*/false); }
  Metrics evaluate_finally() override;

 private:
  Metrics evaluate(bool with_augmentation);
  Tensor mean_over_views(int64_t test_batch, const Tensor& plain_logits);

  Logits logits_;
  data::ImageLoader train_;
  data::ImageLoader test_;
  ClassificationOptions options_;
  data::Batch batch_;
};

}  // namespace mantissa::train
