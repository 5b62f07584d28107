#include "mantissa/nn/state.h"

#include <cmath>
#include <cstring>

#include "skipped_init.h"

#include "mantissa/core/error.h"
#include "mantissa/nn/layers.h"
#include "mantissa/nn/safetensors.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {
namespace {

bool have_equal_bits(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() &&
         std::memcmp(ops::contiguous(a.detach_to(Device::cpu)).bytes(),
                     ops::contiguous(b.detach_to(Device::cpu)).bytes(), a.numel() * size_of(a.dtype())) == 0;
}

/// Converting a whole state dict to one floating dtype also converts batch norm's count.
bool converts(const Tensor& value, DType dtype) {
  if (is_floating(value.dtype()) == is_floating(dtype)) return true;
  const auto is_count = [](float element) {
    return element >= 0 && element <= 0x1p31F && element == std::floor(element);
  };
  return dtype == DType::i64 && value.numel() == 1 && is_count(value.item());
}

}  // namespace

void load_state(const TensorMap& destinations, const TensorMap& values,
                const std::function<void()>& last_check) {
  struct Load {
    std::string name;
    Tensor destination, value;
  };
  std::map<const void*, Load> loads;
  std::vector<std::string> problems;
  for (const auto& [name, value] : values) {
    const auto found = destinations.find(name);
    if (found == destinations.end()) {
      problems.push_back(concat(in_quotes(name), " is not expected"));
      continue;
    }
    const Tensor& destination = found->second;
    const auto [earlier, is_first] = loads.try_emplace(&destination.state(), Load{name, destination, value});
    if (value.shape() != destination.shape()) {
      problems.push_back(concat(name, " has the shape ", value.shape(), " instead of ", destination.shape()));
    } else if (!converts(value, destination.dtype())) {
      problems.push_back(concat(name, " is ", value.dtype(), " instead of ", destination.dtype()));
    } else if (!is_first && earlier->second.value.shape() == value.shape() &&
               !have_equal_bits(earlier->second.value, value)) {
      problems.push_back(concat(name, " is tied to ", earlier->second.name, " but has other values"));
    }
  }
  for (const auto& [name, destination] : destinations) {
    if (!loads.contains(&destination.state())) problems.push_back(concat(name, " is missing"));
  }
  if (!problems.empty()) throw InputError(join_some(problems, 100, "; "));
  if (last_check) last_check();
  for (const auto& [identity, load] : loads) {
    ops::copy(load.value, load.destination);
    if (SkippedInit* skipped = SkippedInit::current()) skipped->note_loaded(load.destination);
  }
}

void save_weights(const ModuleBase& model, const std::filesystem::path& path) {
  save_weights(model, model.state_dict(), path);
}

void save_weights(const ModuleBase& model, const TensorMap& given, const std::filesystem::path& path) {
  model.require_listed_layers();
  TensorMap state = given;
  for (auto& [name, tensor] : state) {
    if (is_floating(tensor.dtype())) tensor = ops::cast(tensor, DType::f32);
  }
  // Hugging Face's loaders look for this entry.
  Safetensors file{.tensors = state, .metadata = {{"format", "pt"}}};
  model.visit("", [&](const std::string& layer, const ModuleBase& module) {
    if (dynamic_cast<const Embedding*>(&module) != nullptr)
      file.metadata[embeddings_key] += child_path(layer, "weight") + "\n";
  });
  save_safetensors(path, file);
}

}  // namespace mantissa::nn
