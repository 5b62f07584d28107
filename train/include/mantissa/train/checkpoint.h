#pragma once

#include <filesystem>

#include "mantissa/train/trainer.h"

namespace mantissa::train {

inline constexpr int checkpoint_version = 1;

/// The choices that define a run, such as {"batch size", "4"}.
using Settings = std::map<std::string, std::string>;

/// Writes the trainer's state, the random streams, the settings and the caller's own `extra` tensors as one
/// safetensors file, whole or not at all.
void save_checkpoint(const std::filesystem::path& path, const Trainer& trainer, const Settings& settings = {},
                     const TensorMap& extra = {});

/// The reverse, which also fills the tensors of `extra`. If the file is damaged, does not fit, or was saved
/// with other settings or another policy, an InputError says how and nothing is changed.
void load_checkpoint(const std::filesystem::path& path, Trainer& trainer, const Settings& settings = {},
                     const TensorMap& extra = {});

}  // namespace mantissa::train
