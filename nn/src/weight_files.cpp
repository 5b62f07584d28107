#include <nlohmann/json.hpp>
#include <zlib.h>

#include <set>

#include "mantissa/core/file.h"
#include "mantissa/nn/state.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {
namespace {

namespace fs = std::filesystem;

/// The shard of each tensor.
std::map<std::string, fs::path> read_index(const fs::path& index) try {
  using Index = nlohmann::json;
  const auto shallow = [](int depth, Index::parse_event_t, const Index&) { return depth < 4; };
  std::map<std::string, fs::path> shards;
  const std::map<std::string, std::string> names =
      Index::parse(read_text_file(index, max_header_bytes), shallow).at("weight_map");
  for (const auto& [tensor, file] : names) shards[tensor] = index.parent_path() / fs::path(file).filename();
  return shards;
} catch (const nlohmann::json::exception& error) {
  throw InputError("cannot read ", index, " as an index of shards: ", error.what());
}

TensorMap read_shards(std::span<const fs::path> files) {
  const std::map<std::string, fs::path> places = read_index(files[0]);
  TensorMap weights;
  for (const fs::path& shard : files.subspan(1)) weights.merge(load_safetensors(shard).tensors);
  for (const auto& [name, shard] : places) {
    if (!weights.contains(name))
      throw InputError(shard, " lacks ", in_quotes(name), ", which its index puts there");
  }
  return weights;
}

}  // namespace

std::string checksum_of(const TensorMap& tensors) {
  uint64_t sum = 0;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.numel() == 0) continue;  // zlib starts afresh when it is given no buffer.
    const Tensor packed = ops::contiguous(tensor.detach_to(Device::cpu));
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(packed.bytes()),
                  packed.numel() * size_of(packed.dtype()));
  }
  return in_hexadecimal(static_cast<uint32_t>(sum));
}

void require_intact(const Safetensors& checkpoint, const fs::path& path) {
  const auto expected = checkpoint.metadata.find(checksum_key);
  if (expected != checkpoint.metadata.end() && expected->second != checksum_of(checkpoint.tensors))
    throw InputError(path, " is damaged: its tensors do not match its checksum");
}

std::vector<fs::path> weight_files(const fs::path& path) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    const fs::path whole = path / "model.safetensors", index = path / "model.safetensors.index.json";
    return !is_taken(whole) && is_taken(index) ? weight_files(index) : std::vector{whole};
  }
  if (!path.native().ends_with(".index.json")) return {path};
  std::set<fs::path> shards;
  for (const auto& [tensor, shard] : read_index(path)) shards.insert(shard);
  std::vector<fs::path> files{path};
  files.insert(files.end(), shards.begin(), shards.end());
  return files;
}

TensorMap read_weights(const fs::path& path) {
  constexpr std::string_view prefix = "model.";
  const std::vector<fs::path> files = weight_files(path);
  if (files.size() > 1) return read_shards(files);
  Safetensors file = load_safetensors(files[0]);
  if (!file.metadata.contains(checkpoint_key)) return std::move(file.tensors);
  require_intact(file, files[0]);
  TensorMap weights;
  for (const auto& [name, tensor] : file.tensors) {
    if (name.starts_with(prefix)) weights[name.substr(prefix.size())] = tensor;
  }
  return weights;
}

}  // namespace mantissa::nn
