#pragma once

#include <filesystem>

#include "mantissa/train/trainer.h"

namespace mantissa::train {

inline constexpr int checkpoint_version = 2;

/// The choices that define a run, such as {"batch size", "4"}.
using Settings = std::map<std::string, std::string>;

/// Contents by file name, such as a vocabulary's.
using Files = std::map<std::string, std::string>;

/// Writes the trainer's state, the random streams, the settings, and the caller's own `extra` tensors and
/// `files`, as one safetensors file, whole or not at all.
void save_checkpoint(const std::filesystem::path& path, const Trainer& trainer, const Settings& settings = {},
                     const TensorMap& extra = {}, const Files& files = {});

/// The reverse, which also fills the tensors of `extra`. If the file is damaged, does not fit, or was saved
/// with other settings or by a trainer that was set up otherwise, an InputError says how and nothing is
/// changed. If an earlier release saved it, the next step prints a note on each later fix that changes the
/// run's results.
void load_checkpoint(const std::filesystem::path& path, Trainer& trainer, const Settings& settings = {},
                     const TensorMap& extra = {});

struct CheckpointInfo {
  Settings settings;
  Files files;
};

/// What it takes to build the model and the trainer again. It reads none of their tensors.
CheckpointInfo inspect_checkpoint(const std::filesystem::path& path);

}  // namespace mantissa::train
