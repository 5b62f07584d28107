#pragma once

#include <filesystem>

#include "mantissa/core/tensor_map.h"

namespace mantissa::nn {

/// The format's own limit.
inline constexpr uint64_t max_header_bytes = 100'000'000;

/// The contents of a file in Hugging Face's safetensors format.
struct Safetensors {
  TensorMap tensors;
  std::map<std::string, std::string> metadata;
};

/// Replaces the file whole or not at all.
void save_safetensors(const std::filesystem::path& path, const Safetensors& contents);

/// Gives row-major CPU tensors, with F64 rounded to f32. The header is checked against the file's size before
/// any tensor is allocated, and every fault is an InputError. Only the names that start with `prefix` are
/// read.
Safetensors load_safetensors(const std::filesystem::path& path, std::string_view prefix = "");

}  // namespace mantissa::nn
