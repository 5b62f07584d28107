#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa {

enum class Reduction : uint8_t { none, mean, sum };

struct NllOptions {
  Tensor weight;  ///< One for each class. The mean is then over the targets' weights.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
};

struct CrossEntropyOptions {
  Tensor weight;  ///< As in NllOptions.
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

/// `logits` are [batch, classes, ...] with integer `targets` [batch, ...], or [classes] with one target. If
/// every target is ignored, the mean is 0 and so is its gradient. Any other target that is no class is an
/// InputError.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets, const CrossEntropyOptions& options = {});
/// The same from log-probabilities.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& targets, const NllOptions& options = {});

/// The shapes must be equal: broadcasting [N, 1] against [N] is never what was meant.
Tensor mse_loss(const Tensor& predictions, const Tensor& targets, Reduction reduction = Reduction::mean);

}  // namespace mantissa
