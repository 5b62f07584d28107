#include "json_fields.h"

#include "mantissa/models/generation.h"

namespace mantissa::models {
namespace {

constexpr int64_t most_beams = 256, most_tokens = int64_t{1} << 40;

/// The unsupported settings that would change a result, each with the value that turns it off.
const Json& unsupported_settings() {
  static const Json settings = Json::parse(R"({
    "bad_words_ids": [], "begin_suppress_tokens": [], "constraints": [], "diversity_penalty": 0,
    "dola_layers": null, "encoder_no_repeat_ngram_size": 0, "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": null, "force_words_ids": [], "forced_decoder_ids": [], "guidance_scale": 1,
    "max_time": null, "num_beam_groups": 1, "num_return_sequences": 1, "penalty_alpha": 0,
    "remove_invalid_values": false, "renormalize_logits": false, "sequence_bias": [], "stop_strings": [],
    "suppress_tokens": [], "token_healing": false, "watermarking_config": null})");
  return settings;
}

/// The same for those that only sampling reads.
const Json& unsupported_sampling() {
  static const Json settings =
      Json::parse(R"({"epsilon_cutoff": 0, "eta_cutoff": 0, "top_h": null, "typical_p": 1})");
  return settings;
}

/// Calls `visit(key, field)` for each setting that is a number.
template <class Config, class Visit>
void for_each_setting(Config& config, Visit visit) {
  visit("decoder_start_token_id", config.decoder_start_token_id);
  visit("forced_bos_token_id", config.forced_bos_token_id);
  visit("forced_eos_token_id", config.forced_eos_token_id);
  visit("min_new_tokens", config.min_new_tokens);
  visit("max_new_tokens", config.max_new_tokens);
  visit("min_length", config.min_length);
  visit("max_length", config.max_length);
  visit("no_repeat_ngram_size", config.no_repeat_ngram_size);
  visit("repetition_penalty", config.repetition_penalty);
  visit("num_beams", config.num_beams);
  visit("length_penalty", config.length_penalty);
}

template <class Config, class Visit>
void for_each_sampling_setting(Config& config, Visit visit) {
  visit("do_sample", config.do_sample);
  visit("temperature", config.temperature);
  visit("top_k", config.top_k);
  visit("top_p", config.top_p);
  visit("min_p", config.min_p);
}

GenerationConfig parse_generation(Json json, const NamedFile& file) {
  GenerationConfig config{.eos_token_ids = read_token_ids(json, "eos_token_id")};
  if (Json& forced = json["forced_eos_token_id"]; forced.is_array() && forced.size() == 1)
    forced = Json(forced[0]);
  const auto read_field = [&](const char* key, auto& field) { read(json, key, field); };
  for_each_setting(config, read_field);
  for_each_sampling_setting(config, read_field);
  if (!json["min_new_tokens"].is_null()) config.min_length.reset();
  // Older releases wrote their default into every config.json.
  if (config.max_length == 20 && file.path.filename() != generation_config_file) config.max_length.reset();
  if (json["early_stopping"] == true) config.early_stopping = EarlyStopping::at_once;
  if (json["early_stopping"] == "never") config.early_stopping = EarlyStopping::when_unable_to_improve;
  Json unsupported = unsupported_settings();
  if (config.do_sample) unsupported.update(unsupported_sampling());
  for (const auto& [key, inert] : unsupported.items()) {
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
  for (const int64_t token : eos_token_ids) check_range("eos_token_id", token, 0, vocabulary_size - 1);
  check_range("num_beams", num_beams, 1, most_beams);
  check_range("no_repeat_ngram_size", no_repeat_ngram_size, 0, most_tokens);
  if (!(repetition_penalty > 0))
    throw InputError("repetition_penalty must be positive, but is ", repetition_penalty);
  if (!do_sample) return;
  if (num_beams > 1) throw InputError("do_sample needs num_beams to be 1, but it is ", num_beams);
  if (!(temperature > 0)) throw InputError("temperature must be positive, but is ", temperature);
  check_range("top_k", top_k, 0, most_tokens);
  check_range("top_p", top_p, 0, 1);
  check_range("min_p", min_p, 0, 1);
}

GenerationConfig GenerationConfig::after_prompt(int64_t length) const {
  GenerationConfig config = *this;
  if (min_length && min_new_tokens == 0) config.min_new_tokens = std::max(*min_length, length) - length;
  if (max_length && !max_new_tokens) config.max_new_tokens = std::max(*max_length, length) - length;
  config.min_length = config.max_length = std::nullopt;
  return config;
}

bool is_generation_key(const std::string& key) {
  bool is_known = unsupported_settings().contains(key) || unsupported_sampling().contains(key) ||
                  key == "eos_token_id" || key == "early_stopping";
  const GenerationConfig any;
  const auto compare = [&](const char* followed, const auto& /*field*/) { is_known |= key == followed; };
  for_each_setting(any, compare);
  for_each_sampling_setting(any, compare);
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
  const auto write_field = [&](const char* key, const auto& field) { write(json, key, field); };
  for_each_setting(config, write_field);
  if (config.do_sample) for_each_sampling_setting(config, write_field);
  if (!config.eos_token_ids.empty()) json["eos_token_id"] = token_ids_json(config.eos_token_ids);
  json["early_stopping"] = config.early_stopping == EarlyStopping::when_unable_to_improve
                               ? Json("never")
                               : Json(config.early_stopping == EarlyStopping::at_once);
  return json.dump(2) + "\n";
}

}  // namespace mantissa::models
