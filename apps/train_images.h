#pragma once

#include "train_flags.h"

namespace mantissa::apps {

/// What train_cifar and train_mnist do.
void train_images(const TrainFlags& flags);

}  // namespace mantissa::apps
