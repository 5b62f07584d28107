#pragma once

#include <memory>

#include "mantissa/models/hyperparameters.h"
#include "mantissa/train/optimizer.h"

namespace mantissa::train {

/// What the learning rates and their schedules depend on, besides the hyperparameters.
struct RunLength {
  int64_t batches_per_epoch;
  /// Needed only if the training set is smaller than one batch, as it then sets the batch size.
  std::optional<int64_t> training_samples = {};
  std::optional<int64_t> warmup = {};  ///< In steps. It overrides that of the hyperparameters.
};

/// `length.warmup` if that is set. Otherwise the hyperparameters' warm-up, limited to a quarter of the run
/// if the learning rate decays afterwards.
int64_t warmup_steps(const models::Hyperparameters& hyperparameters, const RunLength& length);

/// The optimiser and learning-rate schedule that the programs train `model` with. Move the model to its
/// device first. An unknown optimiser or schedule is an InputError. Gradient clipping is the Trainer's job,
/// so give it `clip_norm` as `max_grad_norm`.
std::unique_ptr<Optimizer> make_optimizer(const models::Hyperparameters& hyperparameters,
                                          const nn::ModuleBase& model, const RunLength& length);

/// Freezes the SGD groups whose schedules have ended by `epoch`, which saves computing their gradients, and
/// unfreezes those whose schedules have not. Epochs count from 0, as in ClassificationOptions::before_batch.
void freeze_finished_groups(const models::Hyperparameters& hyperparameters, const nn::ModuleBase& model,
                            int64_t epoch);

}  // namespace mantissa::train
