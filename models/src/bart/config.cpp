#include "json_fields.h"

#include "mantissa/core/error.h"
#include "mantissa/core/file.h"
#include "mantissa/models/bart.h"

namespace mantissa::models {
namespace {

/// Calls `visit(key, field, least, most)` for each number.
template <class Config, class Visit>
void for_each_number(Config& config, Visit visit) {
  visit("vocab_size", config.vocab_size, 1, most_rows);
  visit("d_model", config.d_model, 1, most_width);
  visit("encoder_layers", config.encoder_layers, 0, most_layers);
  visit("decoder_layers", config.decoder_layers, 0, most_layers);
  visit("encoder_attention_heads", config.encoder_attention_heads, 1, config.d_model);
  visit("decoder_attention_heads", config.decoder_attention_heads, 1, config.d_model);
  visit("encoder_ffn_dim", config.encoder_ffn_dim, 1, most_width);
  visit("decoder_ffn_dim", config.decoder_ffn_dim, 1, most_width);
  visit("max_position_embeddings", config.max_position_embeddings, 2, most_rows);
  visit("dropout", config.dropout, 0, 1);
  visit("attention_dropout", config.attention_dropout, 0, 1);
  visit("activation_dropout", config.activation_dropout, 0, 1);
  visit("init_std", config.init_std, 0, 100);
  visit("bos_token_id", config.bos_token_id, 0, config.vocab_size - 1);
  visit("pad_token_id", config.pad_token_id, 0, config.vocab_size - 1);
  visit("eos_token_id", config.eos_token_id, 0, config.vocab_size - 1);
  visit("decoder_start_token_id", config.decoder_start_token_id, 0, config.vocab_size - 1);
}

void check_keys(const Json& json) {
  std::vector<std::string> followed{"activation_function", "scale_embedding",   "tie_word_embeddings",
                                    "encoder_layerdrop",   "decoder_layerdrop", "model_type"};
  const BartConfig any;
  for_each_number(any, [&](const char* key, auto, int64_t, int64_t) { followed.emplace_back(key); });
  const bool has_sizes =
      json.contains("d_model") && json.contains("encoder_layers") && json.contains("decoder_layers");
  // Older releases wrote num_hidden_layers beside encoder_layers.
  const std::string inert = concat(
      "add_bias_logits add_final_layer_norm classif_dropout classifier_dropout extra_pos_embeddings",
      " force_bos_token_to_be_generated normalize_before normalize_embedding static_position_embeddings",
      has_sizes ? " num_hidden_layers" : "");
  refuse_unknown_keys(json, followed, inert, has_sizes && json.contains("transformers_version"));
}

BartConfig parse(const Json& json) {
  require<std::string>(json, "model_type", "bart");
  check_keys(json);
  require(json, "tie_word_embeddings", true);
  BartConfig config{.vocab_size = 50265,
                    .d_model = 1024,
                    .encoder_layers = 12,
                    .decoder_layers = 12,
                    .encoder_attention_heads = 16,
                    .decoder_attention_heads = 16,
                    .encoder_ffn_dim = 4096,
                    .decoder_ffn_dim = 4096,
                    .max_position_embeddings = 1024};
  for_each_number(config, [&](const char* key, auto& field, int64_t, int64_t) { read(json, key, field); });
  read(json, "activation_function", config.activation_function);
  read(json, "scale_embedding", config.scale_embedding);
  read(json, "encoder_layerdrop", config.encoder_layerdrop);
  read(json, "decoder_layerdrop", config.decoder_layerdrop);
  // The first release wrote 0 for a run that started from weights, and no model learns from that.
  if (config.init_std == 0) config.init_std = BartConfig().init_std;
  config.check();
  return config;
}

}  // namespace

void BartConfig::check() const {
  for_each_number(*this, [](const char* key, auto value, int64_t least, int64_t most) {
    check_range(key, value, least, most);
  });
  if (activation_function != "gelu" && activation_function != "relu")
    throw InputError("activation_function must be gelu or relu, but is ", in_quotes(activation_function));
}

BartConfig load_bart_config(const std::filesystem::path& path) {
  return parse_bart_config(path, read_text_file(path, 1 << 20));
}

BartConfig parse_bart_config(const std::filesystem::path& path, const std::string& text) {
  return parse_object({path, text}, "BART's configuration", parse);
}

std::string to_json(const BartConfig& config) {
  Json json{{"architectures", {"BartForConditionalGeneration"}},
            {"model_type", "bart"},
            {"is_encoder_decoder", true},
            {"activation_function", config.activation_function},
            {"scale_embedding", config.scale_embedding}};
  for_each_number(config, [&](const char* key, auto value, int64_t, int64_t) { json[key] = value; });
  if (config.generation.forced_bos_token_id)
    json["forced_bos_token_id"] = *config.generation.forced_bos_token_id;
  return json.dump(2) + "\n";
}

}  // namespace mantissa::models
