#include <algorithm>
#include <set>

#include "mantissa/core/view.h"
#include "mantissa/nn/state.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {
namespace {

/// PyTorch's compiler, data parallelism and activation checkpointing add these, around a model or
/// any part of it.
std::string without_wrappers(const std::string& name) {
  std::string path = "." + name;
  for (const std::string_view wrapper :
       {"._orig_mod.", "._fsdp_wrapped_module.", "._checkpoint_wrapped_module.", ".module."}) {
    for (size_t place = 0; (place = path.find(wrapper)) != std::string::npos;)
      path.erase(place, wrapper.size() - 1);
  }
  return path.substr(1);
}

/// Of the paths that all the names start with, the shortest without which the most are the model's.
size_t prefix_length(const std::vector<std::string>& names, const TensorMap& state) {
  size_t best = 0;
  for (size_t length = 0, most = 0; !names.empty();) {
    const auto known = static_cast<size_t>(std::ranges::count_if(
        names, [&](const std::string& name) { return state.contains(name.substr(length)); }));
    if (known > most) best = length;
    most = std::max(most, known);
    length = names[0].find('.', length) + 1;
    const std::string_view prefix(names[0].data(), length);
    if (length == 0 ||
        !std::ranges::all_of(names, [&](const std::string& name) { return name.starts_with(prefix); }))
      break;
  }
  return best;
}

/// As load_state_dict() copies in PyTorch.
Tensor converted_for(const Tensor& destination, Tensor value) {
  if (destination.rank() == 0 && value.shape() == Shape{1}) value = view::try_reshape(value, {});
  return is_floating(destination.dtype()) && !is_floating(value.dtype()) ? ops::cast(value, DType::f32)
                                                                         : value;
}

LoadReport load_what_fits(const TensorMap& state, const TensorMap& weights) {
  LoadReport report;
  TensorMap destinations, values;
  std::set<const void*> named;
  for (const auto& [name, value] : weights) {
    const auto found = state.find(name);
    if (found == state.end()) {
      report.unexpected.push_back(name);
      continue;
    }
    named.insert(&found->second.state());
    if (found->second.shape() != value.shape()) {
      report.mismatched.push_back(name);
      continue;
    }
    destinations.insert(*found);
    values[name] = value;
  }
  for (const auto& [name, tensor] : state) {
    if (!named.contains(&tensor.state())) report.missing.push_back(name);
  }
  load_state(destinations, values);
  return report;
}

}  // namespace

TensorMap adapt_weights(const ModuleBase& model, const TensorMap& weights) {
  const TensorMap state = model.state_dict();
  std::vector<std::string> names;
  for (const auto& [name, tensor] : weights)
    names.push_back(state.contains(name) ? name : without_wrappers(name));
  const size_t prefix = prefix_length(names, state);
  TensorMap adapted;
  auto next = names.begin();
  for (const auto& [given, tensor] : weights) {
    const std::string name = next++->substr(prefix);
    if (adapted.contains(name))
      throw InputError(in_quotes(given), " is the second tensor for ", in_quotes(name));
    adapted[name] = state.contains(name) ? converted_for(state.at(name), tensor) : tensor;
  }
  for (const auto& [name, tensor] : state) {
    constexpr std::string_view count = "num_batches_tracked";
    if (name.ends_with(count) &&
        adapted.contains(name.substr(0, name.size() - count.size()) + "running_mean"))
      adapted.try_emplace(name, ops::clone(tensor));
  }
  return adapted;
}

LoadReport load_weights(ModuleBase& model, const std::filesystem::path& path, const LoadOptions& options) {
  const TensorMap weights = read_weights(path);
  try {
    if (!options.strict) return load_what_fits(model.state_dict(), adapt_weights(model, weights));
    model.load_state_dict(adapt_weights(model, weights));
    return {};
  } catch (const InputError& error) {
    throw InputError("the weights in ", path, " do not fit this model: ", error.what());
  }
}

}  // namespace mantissa::nn
