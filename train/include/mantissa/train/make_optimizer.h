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

/// What Hyperparameters::optimizer and Hyperparameters::schedule may be.
std::vector<std::string> optimizer_names();
std::vector<std::string> schedule_names();

/// The hyperparameters for training with another optimiser, which brings its own momentum and weight decay.
/// SGD and AdamW keep the learning rate, and Adam, RMSprop, Lion and Adafactor bring their default one. Only
/// a recipe can ask for Muon, so that is an InputError.
models::Hyperparameters with_optimizer(models::Hyperparameters hyperparameters, const std::string& name);

/// `length.warmup` if that is set. Otherwise 30% of the run for one-cycle, and for other schedules the
/// hyperparameters' warm-up, limited to a quarter of the run if the learning rate decays afterwards.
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
