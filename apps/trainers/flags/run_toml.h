#pragma once

#include "trainers/flags/train_flags.h"

namespace mantissa::apps {

/// The text of run.toml: the flags that were given, and the choices that depended on this machine.
/// `data_path` replaces --data unless it is empty.
std::string flags_to_repeat(const TrainFlags& flags, const std::filesystem::path& data_path,
                            const amp::Policy& policy, Device device);

}  // namespace mantissa::apps
