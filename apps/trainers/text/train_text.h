#pragma once

#include "trainers/training.h"

namespace mantissa::apps {

/// Loads the data and makes the model, for `use`.
void with_text_job(const TrainFlags& flags, const JobUse& use);
/// What train_bart does.
void train_text(const TrainFlags& flags);

}  // namespace mantissa::apps
