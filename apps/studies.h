#pragma once

#include "train_flags.h"

// The commands of `mantissa` that take a trainer's flags.

namespace mantissa::apps {

void compare(const TrainFlags& flags);
void tune(const TrainFlags& flags);

}  // namespace mantissa::apps
