#pragma once

#include "training.h"

namespace mantissa::apps {

/// What train_bart does.
/// Loads the data and makes the model, for `use`.
void with_text_job(const TrainFlags& flags, const JobUse& use);
void train_text(const TrainFlags& flags);

}  // namespace mantissa::apps
