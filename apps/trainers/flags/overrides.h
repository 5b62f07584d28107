#pragma once

#include "trainers/flags/train_flags.h"

#include "mantissa/models/hyperparameters.h"

namespace mantissa::apps {

/// The model's default hyperparameters, with those that the flags give in their place.
models::Hyperparameters with_overrides(models::Hyperparameters hyperparameters, const TrainFlags& flags);

}  // namespace mantissa::apps
