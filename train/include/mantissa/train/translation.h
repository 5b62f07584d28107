#pragma once

#include <functional>
#include <optional>

#include "mantissa/data/text_loader.h"
#include "mantissa/train/task.h"

namespace mantissa::train {

struct TranslationOptions {
  /// For "val_loss" and "val_token_accuracy".
  std::optional<data::TextLoader> validation;
  /// Gradient accumulation. A step takes this many of the loader's batches, one pass at a time.
  int64_t grad_accum_steps = 1;
};

/// Predicts each target token from those before it, under cross-entropy. It evaluates "test_loss", for each
/// token and without smoothing, and "test_token_accuracy", as a fraction. Where the logits are not finite
/// those are NaN, which in the last evaluation is a DivergenceError.
class TranslationTask final : public Task {
 public:
  /// Gives [batch, target length, vocabulary].
  using Logits = std::function<Tensor(const data::TextBatch& batch)>;

  TranslationTask(Logits logits, data::TextLoader train, data::TextLoader test, double label_smoothing = 0,
                  TranslationOptions options = {});

  int64_t batches_per_epoch() const override;
  int64_t select_batch(int64_t epoch, int64_t index) override;
  Tensor loss() override;
  Metrics evaluate() override;
  Metrics evaluate_finally() override;
  Metrics validate() override;
  std::vector<int64_t> micro_batch_sizes() const override;
  Tensor micro_batch_loss(size_t index) override;

 private:
  Metrics measure(data::TextLoader& pairs);

  Logits logits_;
  data::TextLoader train_;
  data::TextLoader test_;
  double label_smoothing_;
  TranslationOptions options_;
  std::vector<data::TextBatch> micro_batches_;
};

}  // namespace mantissa::train
