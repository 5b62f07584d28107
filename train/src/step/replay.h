#pragma once

#include <functional>

#include "mantissa/amp/autocast.h"
#include "mantissa/core/random.h"
#include "mantissa/nn/module.h"
#include "mantissa/train/trainer.h"

namespace mantissa::train {

/// The passes of a step of micro-batches. They refer to `loss`.
std::vector<WeightedLoss> weighted_losses(const std::vector<int64_t>& sizes,
                                          const std::function<Tensor(size_t)>& loss);

/// Runs passes that must leave no trace: no outer observer sees them, they draw from random streams of their
/// own, which repeat `draws`, and afterwards the buffers and other models' gradients are as they were. The
/// model has no gradients before or after.
void replay(nn::ModuleBase& model, const std::function<void()>& passes, const RandomDraws& draws = {});

/// Runs every op in strict f32, even from weights that are stored in 16 bits.
const CastPolicy& reference_policy();

/// One forward and backward pass under that policy.
void run_reference(const std::function<Tensor()>& loss, double weight = 1);

}  // namespace mantissa::train
