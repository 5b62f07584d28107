#pragma once

#include <filesystem>
#include <functional>

#include "mantissa/nn/module.h"

namespace mantissa::nn {

/// Copies each of `values` into the tensor of the same name, converting between floating dtypes. Any one name
/// of a tied tensor is enough. If anything is missing, extra or misshapen, an InputError lists it and nothing
/// is changed. `last_check` runs once all fits, and may still throw.
void load_state(const TensorMap& destinations, const TensorMap& values,
                const std::function<void()>& last_check = {});

/// Writes the parameters and buffers as a safetensors file that PyTorch loads, with floating values in f32.
/// Throws if that would leave out a trainable layer that was not made with add().
void save_weights(const ModuleBase& model, const std::filesystem::path& path);

/// The metadata key under which such a file names its embedding tables, one to a line, if it has any.
inline constexpr const char* embeddings_key = "embeddings";

/// The metadata key that marks a training checkpoint, and holds the version of its format.
inline constexpr const char* checkpoint_key = "mantissa_checkpoint";

// These take a file of weights, or the model's part of a checkpoint.

TensorMap read_weights(const std::filesystem::path& path);
void load_weights(ModuleBase& model, const std::filesystem::path& path);

}  // namespace mantissa::nn
