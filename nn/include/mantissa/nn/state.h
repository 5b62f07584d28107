#pragma once

#include <filesystem>

#include "mantissa/nn/module.h"

namespace mantissa::nn {

/// Copies each of `values` into the tensor of the same name, converting between floating dtypes. Any one name
/// of a tied tensor is enough. If anything is missing, extra or misshapen, an InputError lists it and nothing
/// is changed.
void load_state(const TensorMap& destinations, const TensorMap& values);

/// Writes the parameters and buffers as a safetensors file that PyTorch loads, with floating values in f32.
void save_weights(const ModuleBase& model, const std::filesystem::path& path);
void load_weights(ModuleBase& model, const std::filesystem::path& path);

}  // namespace mantissa::nn
