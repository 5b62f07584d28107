#pragma once

#include "mantissa/core/random.h"
#include "mantissa/train/trainer.h"

namespace mantissa::train {

/// What a step started from, other than the model.
struct StepStart {
  std::span<const WeightedLoss> losses;
  RandomDraws draws;
  double loss_scale;
  /// By parameter name, the largest magnitude before the trainer's first step.
  const TensorMap& first_amax;
};

/// Replays the step with checks on, and then under each change that might cure it.
Diagnosis diagnose_step(const Trainer& trainer, const StepStart& start);

/// Those of the weight matrices and filters, left on their device.
TensorMap largest_weights(const nn::ModuleBase& model);

}  // namespace mantissa::train
