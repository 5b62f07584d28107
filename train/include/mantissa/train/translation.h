#pragma once

#include <functional>

#include "mantissa/data/text_loader.h"
#include "mantissa/train/task.h"

namespace mantissa::train {

/// Predicts each target token from those before it, under cross-entropy. It evaluates "test_loss", for each
/// token and without smoothing, and "test_token_accuracy", as a fraction. Where the logits are not finite
/// those are NaN, which in the last evaluation is a DivergenceError.
class TranslationTask final : public Task {
 public:
  /// Gives [batch, target length, vocabulary].
  using Logits = std::function<Tensor(const data::TextBatch& batch)>;

  TranslationTask(Logits logits, data::TextLoader train, data::TextLoader test, double label_smoothing = 0);

  int64_t batches_per_epoch() const override { return train_.batches_per_epoch(); }
  int64_t select_batch(int64_t epoch, int64_t index) override;
  Tensor loss() override;
  Metrics evaluate() override;
  Metrics evaluate_finally() override;

 private:
  Logits logits_;
  data::TextLoader train_;
  data::TextLoader test_;
  double label_smoothing_;
  data::TextBatch batch_;
};

}  // namespace mantissa::train
