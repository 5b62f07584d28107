#include "commands/quantize/weight_roles.h"

#include <algorithm>
#include <cstring>

#include "mantissa/nn/state.h"

namespace mantissa::apps {
namespace {

constexpr const char* embedding_table = "an embedding table";

std::string value_of(const nn::Safetensors& file, const char* key) {
  const auto found = file.metadata.find(key);
  return found != file.metadata.end() ? found->second : "";
}

/// The last part of a path that is no number and not "weight", in lower case, as "embed_tokens".
std::string last_word(std::string_view name) {
  while (true) {
    const size_t dot = name.rfind('.');
    std::string word = lower_case(std::string(name.substr(dot + 1)));
    if (dot == std::string_view::npos ||
        (word != "weight" && word.find_first_not_of("0123456789") != word.npos))
      return word;
    name = name.substr(0, dot);
  }
}

bool mentions(const std::string& word, std::initializer_list<const char*> parts) {
  return std::ranges::any_of(parts, [&](const char* part) { return word.find(part) != std::string::npos; });
}

/// The shape of the bias of the same layer, if it has one.
std::optional<Shape> bias_shape(const nn::Safetensors& file, const std::string& name) {
  constexpr std::string_view weight = "weight";
  if (!name.ends_with(weight)) return {};
  const auto bias = file.tensors.find(name.substr(0, name.size() - weight.size()) + "bias");
  return bias != file.tensors.end() ? std::optional(bias->second.shape()) : std::nullopt;
}

bool is_embedding(const nn::Safetensors& file, const std::string& name, const Tensor& tensor) {
  if (const std::string listed = value_of(file, nn::embeddings_key);
      !listed.empty() && name.ends_with("weight"))
    return concat("\n", listed).find(concat("\n", name, "\n")) != std::string::npos;
  // A patch embedding is a convolution, and a table has no bias.
  if (name.ends_with("weight") && (tensor.rank() != 2 || bias_shape(file, name))) return false;
  const std::string word = last_word(name);
  return word == "shared" || word == "wte" || word == "wpe" || mentions(word, {"emb", "token", "position"});
}

std::string why_not_rounded(const nn::Safetensors& file, const std::string& name, const Tensor& tensor) {
  const std::string word = last_word(name);
  if (!is_floating(tensor.dtype())) return concat(tensor.dtype());
  if (file.metadata.contains(nn::checkpoint_key) && !name.starts_with("model."))
    return "no part of the model";
  if (mentions(word, {"running_"})) return "a statistic";
  if (mentions(word, {"bias"})) return "a bias";
  if (tensor.rank() < 2 || bias_shape(file, name) == tensor.shape() || mentions(word, {"mask"}))
    return "no product's weight";
  return is_embedding(file, name, tensor) ? embedding_table : "";
}

/// Whether the layer's bias fits the weight's second axis, as in GPT-2, which stores [inputs, outputs].
bool has_bias_for_columns(const nn::Safetensors& file, const std::string& name, const Tensor& tensor) {
  return tensor.rank() == 2 && bias_shape(file, name) == Shape{tensor.size(1)};
}

bool have_same_values(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && a.dtype() == b.dtype() &&
         std::memcmp(a.bytes(), b.bytes(), a.numel() * size_of(a.dtype())) == 0;
}

}  // namespace

std::map<std::string, WeightRole> weight_roles(const nn::Safetensors& file) {
  // A square weight does not show its layout, but the file's others do.
  const bool has_inputs_first = std::ranges::any_of(file.tensors, [&](const auto& entry) {
    const Tensor& tensor = entry.second;
    return has_bias_for_columns(file, entry.first, tensor) && tensor.size(0) != tensor.size(1);
  });
  std::map<std::string, WeightRole> roles;
  std::vector<std::string> tables;
  for (const auto& [name, tensor] : file.tensors) {
    WeightRole& role = roles[name] = {.why_not_rounded = why_not_rounded(file, name, tensor)};
    if (role.why_not_rounded == embedding_table) tables.push_back(name);
    if (role.why_not_rounded.empty())
      role.axes = has_inputs_first && has_bias_for_columns(file, name, tensor) ? ops::BlockAxes{0, 1}
                                                                               : ops::BlockAxes{1, 0};
  }
  // Rounding one name of a tied weight would break the tie, and the file would no longer load.
  for (auto& [name, role] : roles) {
    for (const std::string& table : tables) {
      if (role.why_not_rounded.empty() && have_same_values(file.tensors.at(name), file.tensors.at(table)))
        role.why_not_rounded = concat("tied to ", in_quotes(table));
    }
  }
  return roles;
}

}  // namespace mantissa::apps
