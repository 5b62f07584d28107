#include "json_fields.h"

#include "mantissa/models/generation.h"

namespace mantissa::models {
namespace {

constexpr int64_t most_beams = 256, most_tokens = int64_t{1} << 40;

/// The unsupported settings that would change a result, each with the value that turns it off.
const Json& unsupported_settings() {
  static const Json settings = Json::parse(R"({
    "bad_words_ids": [], "begin_suppress_tokens": [], "constraints": [], "diversity_penalty": 0, "do_sample": false,
    "dola_layers": null, "encoder_no_repeat_ngram_size": 0, "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": null, "force_words_ids": [], "forced_decoder_ids": [], "guidance_scale": 1,
    "max_time": null, "num_beam_groups": 1, "num_return_sequences": 1, "penalty_alpha": 0,
    "remove_invalid_values": false, "renormalize_logits": false, "sequence_bias": [], "stop_strings": [],
    "suppress_tokens": [], "token_healing": false, "watermarking_config": null})");
  return settings;
}

/// Calls `visit(key, field)` for each setting that is a number.
template <class Config, class Visit>
void for_each_setting(Config& config, Visit visit) {
  visit("decoder_start_token_id", config.decoder_start_token_id);
  visit("eos_token_id", config.eos_token_id);
  visit("forced_bos_token_id", config.forced_bos_token_id);
  visit("forced_eos_token_id", config.forced_eos_token_id);
  visit("min_new_tokens", config.min_new_tokens);
  visit("max_new_tokens", config.max_new_tokens);
  visit("no_repeat_ngram_size", config.no_repeat_ngram_size);
  visit("repetition_penalty", config.repetition_penalty);
  visit("num_beams", config.num_beams);
  visit("length_penalty", config.length_penalty);
}

GenerationConfig parse_generation(Json json, const NamedFile& file) {
  GenerationConfig config;
  // These two count the start token.
  std::optional<int64_t> least, most;
  read(json, "min_length", least);
  read(json, "max_length", most);
  // Older releases wrote their default into every config.json.
  if (most == 20 && file.path.filename() != generation_config_file) most.reset();
  if (least) config.min_new_tokens = std::max<int64_t>(*least, 1) - 1;
  if (most) config.max_new_tokens = std::max<int64_t>(*most, 1) - 1;
  for (const char* key : {"eos_token_id", "forced_eos_token_id"}) {
    if (json[key].is_array() && json[key].size() == 1) json[key] = Json(json[key][0]);
  }
  for_each_setting(config, [&](const char* key, auto& field) { read(json, key, field); });
  if (json["early_stopping"] == true) config.early_stopping = EarlyStopping::at_once;
  if (json["early_stopping"] == "never") config.early_stopping = EarlyStopping::when_unable_to_improve;
  for (const auto& [key, inert] : unsupported_settings().items()) {
    if (!json[key].is_null() && json[key] != inert)
      config.unsupported_setting =
          concat(file.path, " sets ", key, ", which this version cannot follow; remove it to go on without");
  }
  return config;
}

}  // namespace

void GenerationConfig::check(int64_t vocabulary_size) const {
  if (!unsupported_setting.empty()) throw InputError(unsupported_setting);
  for_each_setting(*this, [&](const char* key, const auto& field) {
    if constexpr (requires { field.value_or(0); }) {
      check_range(key, field.value_or(0), 0,
                  std::string_view(key).ends_with("_id") ? vocabulary_size - 1 : most_tokens);
    }
  });
  check_range("num_beams", num_beams, 1, most_beams);
  check_range("no_repeat_ngram_size", no_repeat_ngram_size, 0, most_tokens);
  if (!(repetition_penalty > 0))
    throw InputError("repetition_penalty must be positive, but is ", repetition_penalty);
}

bool is_generation_key(const std::string& key) {
  bool is_known = unsupported_settings().contains(key) || key == "min_length" || key == "max_length" ||
                  key == "early_stopping";
  const GenerationConfig any;
  for_each_setting(any, [&](const char* followed, const auto& /*field*/) { is_known |= key == followed; });
  return is_known;
}

GenerationConfig read_generation_config(const FileSource& files) {
  std::optional<NamedFile> file = files(generation_config_file);
  if (!file) file = files("config.json");
  if (!file) return {};
  return parse_object(*file, "settings for generation",
                      [&](const Json& json) { return parse_generation(json, *file); });
}

std::string to_json(const GenerationConfig& config) {
  Json json = Json::object();
  for_each_setting(config, [&](const char* key, const auto& field) {
    if constexpr (requires { *field; }) {
      if (field) json[key] = *field;
    } else {
      json[key] = field;
    }
  });
  json["early_stopping"] = config.early_stopping == EarlyStopping::when_unable_to_improve
                               ? Json("never")
                               : Json(config.early_stopping == EarlyStopping::at_once);
  return json.dump(2) + "\n";
}

}  // namespace mantissa::models
