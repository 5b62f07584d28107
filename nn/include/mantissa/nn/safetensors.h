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

/// Writes a file with the tensors and the metadata of `changes`, and every other tensor of
/// `from` byte for byte.
void copy_safetensors(const std::filesystem::path& from, const std::filesystem::path& to,
                      const Safetensors& changes);

/// Gives row-major CPU tensors, with F64 rounded to f32, and other integers as i32 or i64. The header is
/// checked against the file's size before any tensor is allocated, and every fault is an InputError. Only the
/// names that start with `prefix` are read.
Safetensors load_safetensors(const std::filesystem::path& path, std::string_view prefix = "");
/// The same checks, without reading any tensor.
std::map<std::string, std::string> load_metadata(const std::filesystem::path& path);

}  // namespace mantissa::nn
