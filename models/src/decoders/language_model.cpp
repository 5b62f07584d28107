#include "mantissa/models/language_model.h"

#include <algorithm>
#include <utility>

#include "mantissa/autograd/tape.h"
#include "mantissa/nn/init.h"
#include "mantissa/nn/lora.h"
#include "mantissa/nn/state.h"

namespace mantissa::models {
namespace {

/// Older releases of Hugging Face's saved the causal mask and the rotary frequencies.
bool is_derived_buffer(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name.ends_with(".inv_freq");
}

}  // namespace

ActivationFunction find_activation(const std::string& name) {
  static const std::map<std::string, ActivationFunction> known{
      {"gelu", gelu}, {"gelu_fast", gelu_tanh}, {"gelu_new", gelu_tanh}, {"gelu_pytorch_tanh", gelu_tanh},
      {"relu", relu}, {"silu", silu},           {"swish", silu}};
  if (known.contains(name)) return known.at(name);
  std::vector<std::string> names;
  names.reserve(known.size());
  for (const auto& [other, function] : known) names.push_back(other);
  throw InputError("the activation ", in_quotes(name), " is none of ", join(names));
}

void LanguageModel::initialize(const std::function<double(const std::string& name)>& deviation_of) {
  const TensorMap once_each = published_weights();
  for (auto& [name, parameter] : named_parameters()) {
    if (parameter.rank() == 2 && once_each.contains(name))
      parameter.assign(nn::init::normal(parameter.shape(), 0, deviation_of(name)));
    if (name.ends_with(".bias")) parameter.assign(zeros_like(parameter));
  }
}

Tensor LanguageModel::encode(const Tensor& ids, DecoderCache* cache) {
  if (ids.rank() != 2) throw Error("token ids must be [batch, length], but their shape is ", ids.shape());
  const int64_t start = cache != nullptr ? cache->length : 0, end = start + ids.size(1);
  if (end > max_positions())
    throw InputError("a sequence of ", end, " tokens is longer than the model's ", max_positions(),
                     " positions");
  const Tensor positions = arange(ids.size(1), {DType::i64, ids.device()});
  if (cache == nullptr) return hidden_states(ids, positions, nullptr);
  Tensor states = hidden_states(ids, positions + start, &cache->layers);
  cache->length = end;
  return states;
}

Tensor LanguageModel::loss(const Tensor& ids, const Tensor& targets,
                           const LinearCrossEntropyOptions& options) {
  const Call entered(*this);
  return head().cross_entropy(encode(ids, nullptr), targets, options);
}

void LanguageModel::check_can_continue(const std::vector<int64_t>& prompt) const {
  generation.check(vocab_size());
  check_prompt(prompt, vocab_size());
  if (!generation.max_new_tokens && generation.max_length && std::ssize(prompt) >= *generation.max_length)
    throw InputError("a prompt of ", prompt.size(), " tokens leaves no room under the max_length of ",
                     *generation.max_length, "; set max_new_tokens");
}

Generated LanguageModel::generate(const std::vector<int64_t>& prompt, const TokenListener& on_token) {
  constexpr int64_t usual_limit = 256;
  check_can_continue(prompt);
  const int64_t limit = generation.after_prompt(std::ssize(prompt)).max_new_tokens.value_or(usual_limit);
  const nn::EvalMode evaluating(*this);
  const NoGrad no_grad;
  const Call entered(*this);
  DecoderCache cache;
  const auto logits_after = [&](const Sequences& sequences, int64_t unseen) {
    const Tensor ids = last_tokens(sequences, unseen).detach_to(head().weight.device());
    return head()(select(encode(ids, &cache), 1, -1));
  };
  const auto next_logits = [&](const Sequences& sequences, const std::vector<int64_t>& parents) {
    if (cache.length == 0) {
      // Every beam starts as the prompt, and has row 0 as its parent.
      const Tensor logits = logits_after({sequences[0]}, std::min(std::ssize(prompt), max_positions()));
      for (nn::KeyValueCache& layer : cache.layers) layer.select_rows(parents);
      return broadcast_to(logits, {std::ssize(sequences), vocab_size()});
    }
    if (cache.length == max_positions()) {
      cache = {};
      return logits_after(sequences, (max_positions() + 1) / 2);
    }
    for (nn::KeyValueCache& layer : cache.layers) layer.select_rows(parents);
    return logits_after(sequences, 1);
  };
  return search(generation, {{prompt, limit, on_token}}, next_logits)[0];
}

void LanguageModel::load_weights(const std::filesystem::path& path) {
  const TensorMap own = state_dict();
  const std::string body = concat(scope().children().front()->name(), ".");
  TensorMap weights;
  for (const auto& [name, tensor] : nn::adapt_weights(*this, nn::read_weights(path))) {
    if (!is_derived_buffer(name)) weights[own.contains(body + name) ? body + name : name] = tensor;
  }
  const std::filesystem::path file = nn::weight_files(path)[0];
  if (file.filename().native().starts_with("model.") &&
      is_taken(file.parent_path() / nn::adapter_config_file))
    weights.merge(nn::read_adapters(file.parent_path()));
  try {
    load_state_dict(nn::merge_lora(*this, std::move(weights)));
  } catch (const InputError& error) {
    throw InputError("the weights in ", path, " do not fit this model: ", error.what());
  }
}

TensorMap LanguageModel::published_weights() const {
  TensorMap weights = state_dict();
  if (std::ranges::count_if(weights, [&](const auto& entry) { return entry.second.is(head().weight); }) > 1)
    weights.erase(concat(head_layer, ".weight"));
  return weights;
}

}  // namespace mantissa::models
