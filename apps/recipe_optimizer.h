#pragma once

#include "mantissa/models/recipe.h"
#include "mantissa/train/optimizer.h"

namespace mantissa::apps {

/// What a recipe's rates depend on.
struct RunLength {
  int64_t batches_per_epoch;
  int64_t warmup;
  int64_t batch_size;  ///< Less than the recipe's if the data set is.
};

std::unique_ptr<train::Optimizer> make_optimizer(const models::Recipe& recipe, const nn::ModuleBase& model,
                                                 const RunLength& length);

/// Freezes the side groups whose schedules have ended by `epoch`, which saves computing their gradients, and
/// thaws the others.
void freeze_finished_groups(const models::Recipe& recipe, const nn::ModuleBase& model, int64_t epoch);

}  // namespace mantissa::apps
