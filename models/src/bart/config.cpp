#include <nlohmann/json.hpp>

#include "mantissa/core/error.h"
#include "mantissa/core/file.h"
#include "mantissa/models/bart.h"

namespace mantissa::models {
namespace {

using Json = nlohmann::json;

constexpr int64_t most_width = 1 << 16;
constexpr int64_t most_layers = 256;
constexpr int64_t most_rows = 1 << 20;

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

/// Leaves `field` as it is if the key is missing or null.
template <class T>
void read(const Json& json, const char* key, T& field) {
  const Json value = json.value(key, Json());
  if (value.is_null()) return;
  const bool fits = std::is_floating_point_v<T>  ? value.is_number()
                    : std::is_same_v<T, int64_t> ? value.is_number_integer()
                                                 : value.type() == Json(field).type();
  if (!fits)
    throw InputError(key, " needs a value such as ", Json(field).dump(), ", but is ",
                     in_quotes(value.dump()));
  field = value.get<T>();
}

/// For a setting that this model has one way only.
template <class T>
void require(const Json& json, const char* key, const T& wanted) {
  T given = wanted;
  read(json, key, given);
  if (given != wanted)
    throw InputError(key, " must be ", Json(wanted).dump(), ", but is ", Json(given).dump());
}

BartConfig parse(const Json& json) {
  if (!json.is_object()) throw InputError("it is not a JSON object");
  require<std::string>(json, "model_type", "bart");
  require(json, "tie_word_embeddings", true);
  require(json, "encoder_layerdrop", 0.0);
  require(json, "decoder_layerdrop", 0.0);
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
  if (!json.value("forced_bos_token_id", Json()).is_null())
    read(json, "forced_bos_token_id", config.forced_bos_token_id.emplace());
  config.check();
  return config;
}

}  // namespace

void BartConfig::check() const {
  const auto check_range = [](const char* key, auto value, int64_t least, int64_t most) {
    if (!(value >= least && value <= most))
      throw InputError(key, " must be from ", least, " to ", most, ", but is ", value);
  };
  for_each_number(*this, check_range);
  check_range("forced_bos_token_id", forced_bos_token_id.value_or(0), 0, vocab_size - 1);
  if (activation_function != "gelu" && activation_function != "relu")
    throw InputError("activation_function must be gelu or relu, but is ", in_quotes(activation_function));
}

BartConfig load_bart_config(const std::filesystem::path& path) {
  return parse_bart_config(path, read_text_file(path, 1 << 20));
}

BartConfig parse_bart_config(const std::filesystem::path& path, const std::string& text) {
  const auto shallow = [](int depth, Json::parse_event_t, const Json&) { return depth < 4; };
  try {
    return parse(Json::parse(text, shallow, /*allow_exceptions=*/true, /*ignore_comments=*/true));
  } catch (const std::exception& error) {
    throw InputError("cannot read ", path, " as BART's configuration: ", error.what());
  }
}

std::string to_json(const BartConfig& config) {
  Json json{{"architectures", {"BartForConditionalGeneration"}},
            {"model_type", "bart"},
            {"is_encoder_decoder", true},
            {"activation_function", config.activation_function},
            {"scale_embedding", config.scale_embedding}};
  for_each_number(config, [&](const char* key, auto value, int64_t, int64_t) { json[key] = value; });
  if (config.forced_bos_token_id) json["forced_bos_token_id"] = *config.forced_bos_token_id;
  return json.dump(2) + "\n";
}

}  // namespace mantissa::models
