#pragma once

#include "trainers/training.h"

namespace mantissa::apps {

/// Loads the data and makes the model, for `use`.
void with_image_job(const TrainFlags& flags, const JobUse& use);
/// What train_cifar and train_mnist do.
void train_images(const TrainFlags& flags);

}  // namespace mantissa::apps
