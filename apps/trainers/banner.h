#pragma once

#include "trainers/flags/train_flags.h"
#include "trainers/job.h"

#include "mantissa/models/hyperparameters.h"

// What a trainer prints before it trains.

namespace mantissa::apps {

/// The device, the precision, the data and the model, and then the job's notes.
void print_banner(const TrainFlags& flags, const models::Hyperparameters& hyperparameters, const Job& job,
                  const train::Trainer& trainer, Device device);
/// For --plan: each op's formats and kernel, from the first batch.
void print_plan(const train::Trainer& trainer, train::Task& task);

}  // namespace mantissa::apps
