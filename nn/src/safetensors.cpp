#include "mantissa/nn/safetensors.h"

#include <algorithm>

#include "safetensors_header.h"

#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {
namespace {

Tensor read_tensor(InputFile& file, const Entry& entry) {
  const DType dtype = entry.type.dtype;
  if (entry.type.read != nullptr) return entry.type.read(file, entry.shape);
  // A byte other than 0 or 1 is no valid bool.
  Tensor tensor = Tensor::empty(entry.shape, {dtype == DType::boolean ? DType::u8 : dtype});
  file.read(tensor.mutable_bytes(), entry.end - entry.begin);
  return ops::cast(tensor, dtype);
}

/// Writes `tensors`, and the entries that `header` already has from their `bytes`.
void write_tensors(const std::filesystem::path& path, Header header, const TensorMap& tensors,
                   const TensorMap& bytes) {
  for (const auto& [name, tensor] : tensors)
    header.entries.push_back({name, element_type_of(tensor.dtype()), tensor.shape()});
  // Wider elements first, so that each tensor is aligned for readers that map the file.
  std::ranges::stable_sort(header.entries, std::greater(),
                           [](const Entry& entry) { return entry.type.bytes; });
  AtomicFile file(path);
  write_header(file, header);
  for (const Entry& entry : header.entries) {
    const Tensor& tensor = (tensors.contains(entry.name) ? tensors : bytes).at(entry.name);
    file.write(ops::contiguous(tensor.detach_to(Device::cpu)).bytes(),
               tensor.numel() * size_of(tensor.dtype()));
  }
  file.commit();
}

}  // namespace

void save_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  write_tensors(path, {.metadata = contents.metadata}, contents.tensors, {});
}

void copy_safetensors(const std::filesystem::path& from, const std::filesystem::path& to,
                      const Safetensors& changes) {
  InputFile file(from);
  Header kept{.metadata = changes.metadata};
  TensorMap bytes;
  for (const Entry& entry : read_header(file, from).entries) {
    const int64_t size = entry.end - entry.begin;
    if (changes.tensors.contains(entry.name)) {
      file.skip(size);
      continue;
    }
    kept.entries.push_back(entry);
    file.read((bytes[entry.name] = Tensor::empty({size}, {DType::u8})).mutable_bytes(), size);
  }
  write_tensors(to, kept, changes.tensors, bytes);
}

std::map<std::string, std::string> load_metadata(const std::filesystem::path& path) {
  InputFile file(path);
  return read_header(file, path).metadata;
}

Safetensors load_safetensors(const std::filesystem::path& path, std::string_view prefix) {
  InputFile file(path);
  const Header header = read_header(file, path);
  Safetensors contents{.metadata = header.metadata};
  for (const Entry& entry : header.entries) {
    if (entry.name.starts_with(prefix)) {
      contents.tensors[entry.name] = read_tensor(file, entry);
    } else {
      file.skip(entry.end - entry.begin);
    }
  }
  return contents;
}

}  // namespace mantissa::nn
