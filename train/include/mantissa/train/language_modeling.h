#pragma once

#include <functional>
#include <optional>

#include "mantissa/autograd/functions/losses.h"
#include "mantissa/data/token_text.h"
#include "mantissa/train/task.h"

namespace mantissa::train {

struct LanguageModelingOptions {
  std::optional<data::WindowLoader> validation;  ///< For "val_loss" and "val_perplexity".
  double label_smoothing = 0;
  /// Gradient accumulation. A step takes this many of the loader's batches, one pass at a time.
  int64_t grad_accum_steps = 1;
};

/// Predicts each token of a text from those before it in its window. A token counts as a sample. It evaluates
/// "test_loss", in nats a token and without smoothing, and "test_perplexity". Where the logits are not finite
/// those are NaN, which in the last evaluation is a DivergenceError.
class LanguageModelingTask final : public Task {
 public:
  /// As models::LanguageModel::loss().
  using Loss = std::function<Tensor(const data::TokenBatch& batch, const LinearCrossEntropyOptions& options)>;

  LanguageModelingTask(Loss loss, data::WindowLoader train, data::WindowLoader test,
                       LanguageModelingOptions options = {});

  int64_t batches_per_epoch() const override;
  int64_t select_batch(int64_t epoch, int64_t index) override;
  Tensor loss() override;
  Metrics evaluate() override;
  Metrics evaluate_finally() override;
  Metrics validate() override;
  std::vector<int64_t> micro_batch_sizes() const override { return sizes_; }
  Tensor micro_batch_loss(size_t index) override;

 private:
  Metrics measure(const data::WindowLoader& windows) const;

  Loss loss_;
  data::WindowLoader train_, test_;
  LanguageModelingOptions options_;
  std::vector<data::TokenBatch> micro_batches_;
  std::vector<int64_t> sizes_;
};

}  // namespace mantissa::train
