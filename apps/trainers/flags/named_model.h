#pragma once

#include "trainers/flags/train_flags.h"

namespace mantissa::apps {

/// The model that --model-config, or else --init, is for.
std::optional<std::string> implied_model(const TrainFlags& flags);

/// Whether a command that takes any model is given a language model. Its --test then takes one file and not
/// two, which must be known before the other flags are read.
bool names_language_model(int argc, char** argv);

}  // namespace mantissa::apps
