#include "mantissa/nn/lora.h"

#include <fnmatch.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "mantissa/core/file.h"
#include "mantissa/core/view.h"
#include "mantissa/nn/layers.h"
#include "mantissa/nn/safetensors.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {
namespace {

constexpr std::string_view peft_prefix = "base_model.model.";
/// By Hugging Face's convention, the last layer of a language model.
constexpr const char* head_name = "lm_head";

std::map<std::string, const Linear*> linear_layers(const ModuleBase& model) {
  std::map<std::string, const Linear*> layers;
  model.visit("", [&](const std::string& path, const ModuleBase& module) {
    if (const auto* layer = dynamic_cast<const Linear*>(&module)) layers[path] = layer;
  });
  return layers;
}

/// In the order of their paths.
std::map<std::string, const Linear*> chosen_layers(const ModuleBase& model,
                                                   const std::vector<std::string>& patterns) {
  std::map<const void*, int> holders;
  for (const NamedParameter& named : model.named_parameters()) ++holders[&named.parameter.state()];
  const auto is_tied = [&](const Linear* layer) { return holders.at(&layer->weight.state()) > 1; };
  std::map<std::string, const Linear*> all = linear_layers(model), chosen;
  std::vector<std::string> paths;
  for (const auto& [path, layer] : all) {
    paths.push_back(path);
    if (patterns.empty() && !is_tied(layer) && path != head_name) chosen[path] = layer;
  }
  for (const std::string& pattern : patterns) {
    bool is_found = false;
    for (const auto& [path, layer] : all) {
      if (fnmatch(pattern.c_str(), path.c_str(), 0) != 0 &&
          fnmatch(("*." + pattern).c_str(), path.c_str(), 0) != 0)
        continue;
      if (is_tied(layer)) throw InputError("LoRA cannot adapt ", path, ", whose weight is tied to another");
      chosen[path] = layer;
      is_found = true;
    }
    if (!is_found)
      throw InputError("no linear layer matches ", in_quotes(pattern),
                       "; the model has: ", join_some(paths, 8));
  }
  if (chosen.empty()) throw InputError("the model has no linear layer for LoRA to adapt");
  return chosen;
}

bool is_adapter_matrix(const std::string& name) {
  return name.ends_with(concat(lora_down_name, ".weight")) || name.ends_with(concat(lora_up_name, ".weight"));
}

double read_scale(const std::filesystem::path& file) try {
  using Json = nlohmann::json;
  const auto shallow = [](int depth, Json::parse_event_t, const Json&) { return depth < 4; };
  const Json config = Json::parse(read_text_file(file, 1 << 20), shallow);
  if (config.at("peft_type") != "LORA") throw InputError(file, " must have the peft_type LORA");
  for (const char* key :
       {"alora_invocation_tokens", "alpha_pattern", "layer_replication", "rank_pattern", "use_dora"}) {
    if (const Json value = config.value(key, Json()); !value.empty() && value != false)
      throw InputError(file, " sets ", key, ", which this version cannot follow");
  }
  const double rank = config.at("r"), alpha = config.at("lora_alpha");
  return alpha / (config.value("use_rslora", false) ? std::sqrt(rank) : rank);
} catch (const nlohmann::json::exception& error) {
  throw InputError("cannot read ", file, " as an adapter's configuration: ", error.what());
}

}  // namespace

std::string add_lora(ModuleBase& model, const LoraOptions& options, const std::string& base_model) {
  constexpr int64_t most_rank = 4096;
  const auto rank = static_cast<double>(options.rank);
  const double alpha = options.alpha.value_or(2 * rank);
  if (options.rank < 1 || options.rank > most_rank)
    throw InputError("LoRA's rank must be from 1 to ", most_rank, ", but is ", options.rank);
  if (!(alpha > 0 && std::isfinite(alpha))) throw InputError("LoRA's alpha must be positive, but is ", alpha);
  const auto layers = chosen_layers(model, options.layers);
  model.set_requires_grad(false);
  nlohmann::json config{{"peft_type", "LORA"},
                        {"r", options.rank},
                        {"lora_alpha", alpha},
                        {"base_model_name_or_path", base_model},
                        {"fan_in_fan_out", layers.begin()->second->is_transposed()}};
  if (linear_layers(model).contains(head_name)) config["task_type"] = "CAUSAL_LM";
  for (const auto& [path, layer] : layers) {
    const_cast<Linear*>(layer)->add_adapter(options.rank, alpha / rank);
    config["target_modules"].push_back(path);
  }
  return config.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

TensorMap merge_lora(const ModuleBase& model, TensorMap weights) {
  for (const auto& [path, layer] : linear_layers(model)) {
    const std::array names{child_path(path, "weight"), child_path(path, concat(lora_down_name, ".weight")),
                           child_path(path, concat(lora_up_name, ".weight")),
                           child_path(path, lora_scale_name)};
    if (!std::ranges::all_of(names, [&](const std::string& name) { return weights.contains(name); }))
      continue;
    Tensor& weight = weights[names[0]];
    const Tensor down = ops::cast(weights[names[1]], DType::f32),
                 up = ops::cast(weights[names[2]], DType::f32);
    if (down.rank() != 2 || down.size(1) != layer->in_features() ||
        up.shape() != Shape{layer->out_features(), down.size(0)} || weight.shape() != layer->weight.shape())
      throw InputError("the adapter of ", path, ", of ", down.shape(), " and ", up.shape(),
                       ", does not fit it");
    const Tensor change =
        ops::matmul(up, down, DType::f32, {.left_scale = ops::cast(weights[names[3]], DType::f32)});
    weight = ops::map(ops::Formula::add, DType::f32, weight,
                      layer->is_transposed() ? view::transpose(change, 0, 1) : change);
    for (size_t i = 1; i < names.size(); ++i) weights.erase(names[i]);
  }
  return weights;
}

TensorMap extract_adapters(TensorMap& weights) {
  TensorMap adapters;
  for (const auto& [name, tensor] : weights) {
    if (is_adapter_matrix(name)) adapters[concat(peft_prefix, name)] = tensor;
  }
  std::erase_if(weights, [](const auto& entry) {
    return is_adapter_matrix(entry.first) || entry.first.ends_with(lora_scale_name);
  });
  return adapters;
}

TensorMap read_adapters(const std::filesystem::path& folder) {
  const Tensor scale = full({}, read_scale(folder / adapter_config_file));
  const std::filesystem::path file = folder / adapter_weights_file;
  TensorMap adapters;
  for (const auto& [given, tensor] : load_safetensors(file).tensors) {
    if (!given.starts_with(peft_prefix) || !is_adapter_matrix(given))
      throw InputError(file, " has ", in_quotes(given), ", which is no matrix of a linear layer's adapter");
    const std::string name = given.substr(peft_prefix.size());
    adapters[name] = tensor;
    adapters[name.substr(0, name.rfind("lora_")) + lora_scale_name] = scale;
  }
  return adapters;
}

}  // namespace mantissa::nn
