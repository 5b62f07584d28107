// The config.json of GPT-2 and of Llama.

#include "json_fields.h"

#include "mantissa/models/gpt2.h"
#include "mantissa/models/llama.h"
#include "mantissa/nn/skip_init.h"

namespace mantissa::models {
namespace {

constexpr int64_t most_positions = 1 << 24;

/// Each calls `visit(key, field)`, and for a number `visit(key, field, least, most)`.
template <class Config, class Visit>
requires std::same_as<std::remove_const_t<Config>, Gpt2Config>
void for_each_field(Config& config, Visit visit) {
  visit("vocab_size", config.vocab_size, 1, most_rows);
  visit("n_positions", config.n_positions, 1, most_rows);
  visit("n_embd", config.n_embd, 1, most_width);
  visit("n_layer", config.n_layer, 0, most_layers);
  visit("n_head", config.n_head, 1, most_width);
  visit("n_inner", config.n_inner, 1, 4 * most_width);
  visit("activation_function", config.activation_function);
  visit("resid_pdrop", config.resid_pdrop, 0, 1);
  visit("embd_pdrop", config.embd_pdrop, 0, 1);
  visit("attn_pdrop", config.attn_pdrop, 0, 1);
  visit("layer_norm_epsilon", config.layer_norm_epsilon, 0, 1);
  visit("initializer_range", config.initializer_range, 0, 100);
  visit("scale_attn_weights", config.scale_attn_weights);
  visit("scale_attn_by_inverse_layer_idx", config.scale_attn_by_inverse_layer_idx);
  visit("tie_word_embeddings", config.tie_word_embeddings);
}

template <class Config, class Visit>
requires std::same_as<std::remove_const_t<Config>, LlamaConfig>
void for_each_field(Config& config, Visit visit) {
  visit("vocab_size", config.vocab_size, 1, most_rows);
  visit("hidden_size", config.hidden_size, 1, most_width);
  visit("intermediate_size", config.intermediate_size, 1, 4 * most_width);
  visit("num_hidden_layers", config.num_hidden_layers, 0, most_layers);
  visit("num_attention_heads", config.num_attention_heads, 1, most_width);
  visit("num_key_value_heads", config.num_key_value_heads, 1, most_width);
  visit("head_dim", config.head_dim, 2, most_width);
  visit("hidden_act", config.hidden_act);
  visit("max_position_embeddings", config.max_position_embeddings, 1, most_positions);
  visit("initializer_range", config.initializer_range, 0, 100);
  visit("rms_norm_eps", config.rms_norm_eps, 0, 1);
  visit("rope_theta", config.rope_theta, 2, max_elements);
  visit("attention_dropout", config.attention_dropout, 0, 1);
  visit("attention_bias", config.attention_bias);
  visit("mlp_bias", config.mlp_bias);
  visit("tie_word_embeddings", config.tie_word_embeddings);
}

/// Only those that its type reads.
template <class Scaling, class Visit>
requires std::same_as<std::remove_const_t<Scaling>, RopeScaling>
void for_each_field(Scaling& scaling, Visit visit) {
  visit("rope_type", scaling.rope_type);
  if (scaling.rope_type != "default") visit("factor", scaling.factor, 1, most_rows);
  if (scaling.rope_type == "llama3" || scaling.rope_type == "yarn")
    visit("original_max_position_embeddings", scaling.original_max_position_embeddings, 1, most_positions);
  if (scaling.rope_type == "llama3") {
    visit("low_freq_factor", scaling.low_freq_factor, 0, most_rows);
    visit("high_freq_factor", scaling.high_freq_factor, 0, most_rows);
  }
  if (scaling.rope_type == "yarn") {
    visit("beta_fast", scaling.beta_fast, 0, most_rows);
    visit("beta_slow", scaling.beta_slow, 0, most_rows);
    visit("attention_factor", scaling.attention_factor, 0, 100);
  }
}

/// Gives the keys.
std::vector<std::string> read_fields(const Json& json, auto& config) {
  std::vector<std::string> keys;
  for_each_field(config, [&](const char* key, auto& field, auto... /*range*/) {
    read(json, key, field);
    keys.emplace_back(key);
  });
  return keys;
}

Json fields_json(const auto& config) {
  Json json = Json::object();
  for_each_field(config,
                 [&](const char* key, const auto& field, auto... /*range*/) { write(json, key, field); });
  return json;
}

void check_fields(const auto& config) {
  for_each_field(config, [](const char* key, const auto& field, auto... range) {
    if constexpr (requires { field.has_value(); }) {
      if (field) check_range(key, *field, range...);
    } else if constexpr (sizeof...(range) > 0) {
      check_range(key, field, range...);
    }
  });
}

void check_divides(const char* part, int64_t divisor, const char* whole, int64_t number) {
  if (number % divisor != 0)
    throw InputError(part, " must divide ", whole, ", but they are ", divisor, " and ", number);
}

/// For settings that change the result as soon as they have a value.
void refuse_if_set(const Json& json, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (!json.value(key, Json()).empty())
      throw InputError("it sets ", key, ", which this version cannot follow");
  }
}

/// Reads the fields and what both models have. `more` are further keys that the caller follows.
void read_common(const Json& json, auto& config, const std::vector<std::string>& more, std::string_view inert,
                 const LanguageModelOverrides& overrides) {
  std::vector<std::string> followed = read_fields(json, config);
  followed.insert(followed.end(), more.begin(), more.end());
  followed.insert(followed.end(),
                  {"model_type", "bos_token_id", "pad_token_id", "is_causal", "add_cross_attention"});
  refuse_if_set(json, {"pruned_heads", "quantization_config", "sliding_window"});
  refuse_unknown_keys(json, followed, concat(inert, " pruned_heads quantization_config sliding_window"),
                      json.contains("transformers_version") || json.contains("architectures"));
  require(json, "is_causal", true);
  require(json, "add_cross_attention", false);
  read(json, "bos_token_id", config.tokens.bos);
  read(json, "pad_token_id", config.tokens.pad);
  config.tokens.eos = read_token_ids(json, "eos_token_id");
  config.tokens = overrides.tokens.value_or(config.tokens);
  config.vocab_size = overrides.vocab_size.value_or(config.vocab_size);
}

Gpt2Config read_gpt2(const Json& json, const LanguageModelOverrides& overrides) {
  Gpt2Config config;
  const std::map<std::string, int64_t*> aliases{{"hidden_size", &config.n_embd},
                                                {"max_position_embeddings", &config.n_positions},
                                                {"num_attention_heads", &config.n_head},
                                                {"num_hidden_layers", &config.n_layer}};
  std::vector<std::string> keys;
  keys.reserve(aliases.size());
  for (const auto& [key, field] : aliases) keys.push_back(key);
  // Scores are always summed in f32, as reorder_and_upcast_attn asks.
  read_common(json, config, keys,
              "n_ctx n_special reorder_and_upcast_attn summary_activation summary_first_dropout "
              "summary_proj_to_labels summary_type summary_use_proj",
              overrides);
  for (const auto& [key, field] : aliases) read(json, key.c_str(), *field);
  config.n_positions = overrides.max_positions.value_or(config.n_positions);
  if (overrides.dropout) config.resid_pdrop = config.embd_pdrop = config.attn_pdrop = *overrides.dropout;
  return config;
}

/// Hugging Face's fifth release moved rope_theta and rope_scaling into rope_parameters.
void read_rope(const Json& json, LlamaConfig& config) {
  const char* key = json.value("rope_scaling", Json()).empty() ? "rope_parameters" : "rope_scaling";
  Json rope = json.value(key, Json());
  if (rope.is_null()) return;
  if (!rope.is_object()) throw InputError(key, " must be an object");
  if (json.contains("original_max_position_embeddings"))
    rope["original_max_position_embeddings"] = json["original_max_position_embeddings"];
  read(rope, "type", config.rope_scaling.rope_type);
  read(rope, "rope_theta", config.rope_theta);
  std::vector<std::string> followed = read_fields(rope, config.rope_scaling);
  config.check();
  if (config.rope_scaling.rope_type != "default" && rope["factor"].is_null())
    throw InputError(key, " needs a factor");
  require(rope, "partial_rotary_factor", 1.0);
  require(rope, "truncate", true);
  followed.insert(followed.end(), {"type", "rope_theta", "partial_rotary_factor", "truncate"});
  refuse_unknown_keys(rope, followed, "factor finetuned original_max_position_embeddings",
                      /*is_published=*/false);
}

LlamaConfig read_llama(const Json& json, const LanguageModelOverrides& overrides) {
  LlamaConfig config;
  read_common(json, config,
              {"rope_scaling", "rope_parameters", "original_max_position_embeddings", "partial_rotary_factor",
               "rope_interleaved"},
              "is_llama_config max_sequence_length pretraining_tp", overrides);
  require(json, "partial_rotary_factor", 1.0);
  require(json, "rope_interleaved", false);
  read_rope(json, config);
  config.max_position_embeddings = overrides.max_positions.value_or(config.max_position_embeddings);
  config.attention_dropout = overrides.dropout.value_or(config.attention_dropout);
  return config;
}

std::string model_json(Json json, const SpecialTokenIds& tokens, const char* type, const char* architecture) {
  // Null and not absent, as Hugging Face's default may lie outside this vocabulary.
  const auto or_null = [](std::optional<int64_t> id) { return id ? Json(*id) : Json(); };
  json.update({{"model_type", type},
               {"architectures", {architecture}},
               {"bos_token_id", or_null(tokens.bos)},
               {"eos_token_id", token_ids_json(tokens.eos)},
               {"pad_token_id", or_null(tokens.pad)}});
  return json.dump(2) + "\n";
}

}  // namespace

void Gpt2Config::check() const {
  check_fields(*this);
  check_divides("n_head", n_head, "n_embd", n_embd);
  find_activation(activation_function);
}

void LlamaConfig::check() const {
  check_fields(*this);
  check_fields(rope_scaling);
  check_divides("num_key_value_heads", key_heads(), "num_attention_heads", num_attention_heads);
  if (!head_dim) check_divides("num_attention_heads", num_attention_heads, "hidden_size", hidden_size);
  if (depth() % 2 != 0) throw InputError("head_dim must be even, but is ", depth());
  if (tokens.pad) check_range("pad_token_id", *tokens.pad, -vocab_size, vocab_size - 1);
  find_activation(hidden_act);
  const std::vector<std::string> types{"default", "dynamic", "linear", "llama3", "yarn"};
  if (std::ranges::count(types, rope_scaling.rope_type) == 0)
    throw InputError("the rope_type ", in_quotes(rope_scaling.rope_type), " is none of ", join(types));
  if (rope_scaling.high_freq_factor <= rope_scaling.low_freq_factor || rope_scaling.beta_slow <= 0 ||
      rope_scaling.beta_fast < rope_scaling.beta_slow)
    throw InputError("high_freq_factor must exceed low_freq_factor, and beta_fast a positive beta_slow");
}

std::string to_json(const Gpt2Config& config) {
  return model_json(fields_json(config), config.tokens, "gpt2", "GPT2LMHeadModel");
}

std::string to_json(const LlamaConfig& config) {
  Json json = fields_json(config);
  if (config.rope_scaling.rope_type != "default") json["rope_scaling"] = fields_json(config.rope_scaling);
  return model_json(json, config.tokens, "llama", "LlamaForCausalLM");
}

std::unique_ptr<LanguageModel> make_language_model(const FileSource& files,
                                                   const LanguageModelOverrides& overrides) {
  const std::optional<NamedFile> file = files("config.json");
  if (!file) throw InputError("there is no config.json beside the weights to say what the model is");
  const auto make = [&](const Json& json) -> std::unique_ptr<LanguageModel> {
    std::string type;
    read(json, "model_type", type);
    if (type == "gpt2") return std::make_unique<Gpt2>(read_gpt2(json, overrides));
    if (type == "llama") return std::make_unique<Llama>(read_llama(json, overrides));
    throw InputError("model_type must be gpt2 or llama, but is ", in_quotes(type));
  };
  std::unique_ptr<LanguageModel> model = parse_object(*file, "a language model's configuration", make);
  GenerationConfig generation = read_generation_config(files);
  if (generation.eos_token_ids.empty() || overrides.tokens)
    generation.eos_token_ids = model->generation.eos_token_ids;
  model->generation = generation;
  return model;
}

std::unique_ptr<LanguageModel> load_language_model(const FileSource& files,
                                                   const std::filesystem::path& weights,
                                                   const LanguageModelOverrides& overrides) {
  std::unique_ptr<LanguageModel> model;
  nn::skip_init([&] {
    model = make_language_model(files, overrides);
    model->load_weights(weights);
  });
  return model;
}

}  // namespace mantissa::models
