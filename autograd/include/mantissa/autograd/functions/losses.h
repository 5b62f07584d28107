#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa {

/// `batchmean` divides the sum by the size of the first axis. Only the losses that compare two tensors of one
/// shape take it.
enum class Reduction : uint8_t { none, mean, sum, batchmean };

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
/// InputError. Floating `targets` of the logits' own shape are probabilities, and the mean is then over the
/// rows.
Tensor cross_entropy(const Tensor& logits, const Tensor& targets, const CrossEntropyOptions& options = {});
/// The same from log-probabilities.
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& targets, const NllOptions& options = {});

struct LinearCrossEntropyOptions {
  Tensor bias;
  int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

/// The cross-entropy of linear(x, weight, bias), for `x` [..., in] and integer `targets` [...]. It holds the
/// logits of only a few rows at a time, unless a recipe rounds the product or its gradient is differentiated.
/// Autocast treats it as a product, but the loss is always f32.
Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& targets,
                            const LinearCrossEntropyOptions& options = {});

// In the rest, the shapes must be equal: broadcasting [N, 1] against [N] is never what was meant.

Tensor mse_loss(const Tensor& predictions, const Tensor& targets, Reduction reduction = Reduction::mean);
Tensor l1_loss(const Tensor& predictions, const Tensor& targets, Reduction reduction = Reduction::mean);

struct HuberOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;  ///< The error at which the loss turns from a parabola into a line.
};
Tensor huber_loss(const Tensor& predictions, const Tensor& targets, const HuberOptions& options = {});

struct BinaryCrossEntropyOptions {
  Tensor weight;  ///< Multiplies each term. It broadcasts, as `pos_weight` does.
  Reduction reduction = Reduction::mean;
  Tensor pos_weight;  ///< Multiplies the positive targets' part of each term.
};
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        const BinaryCrossEntropyOptions& options = {});

struct KlDivOptions {
  Reduction reduction = Reduction::mean;  ///< The divergence of each row, on average, is `batchmean`.
  bool log_target = false;
};
/// A target of zero adds nothing, whatever the prediction.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& targets, const KlDivOptions& options = {});

}  // namespace mantissa
