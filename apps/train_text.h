#pragma once

#include "train_flags.h"

namespace mantissa::apps {

/// What train_bart does.
void train_text(const TrainFlags& flags);

}  // namespace mantissa::apps
