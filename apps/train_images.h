#pragma once

#include "training.h"

namespace mantissa::apps {

/// What train_cifar and train_mnist do.
/// Loads the data and makes the model, for `use`.
void with_image_job(const TrainFlags& flags, const JobUse& use);
void train_images(const TrainFlags& flags);

}  // namespace mantissa::apps
