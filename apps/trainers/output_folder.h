#pragma once

#include <filesystem>

#include "trainers/flags/train_flags.h"

#include "mantissa/train/run.h"

namespace mantissa::apps {

/// Creates a folder under runs/, named with the time. Runs that start in the same second get different ones.
std::filesystem::path new_run_folder(std::string_view name);
/// What --resume and --overwrite ask for.
train::EarlierRun earlier_run(const TrainFlags& flags);
/// The end of the message for a run that was stopped.
std::string resume_advice(const std::string& program, const std::filesystem::path& folder);

}  // namespace mantissa::apps
