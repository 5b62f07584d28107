#pragma once

#include "trainers/training.h"

namespace mantissa::apps {

/// Tokenises the texts and makes the model, for `use`.
void with_language_job(const TrainFlags& flags, const JobUse& use);
/// What train_gpt does.
void train_language(const TrainFlags& flags);

}  // namespace mantissa::apps
