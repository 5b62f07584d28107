#include "text/tokenizers/settings.h"

#include "text/tokenizers/steps.h"

namespace mantissa::data {
namespace {

/// Hugging Face's classes, which bring their own special tokens. Version 5 of transformers also puts their
/// steps in place of the file's, but the file has those that the model was trained with.
enum class TokenizerClass : uint8_t { generic, bart, gpt2, llama };

/// In the order in which Hugging Face numbers the new ones.
constexpr std::array token_roles{"bos_token", "eos_token", "unk_token", "sep_token",
                                 "pad_token", "cls_token", "mask_token"};

Json read_settings(const FileSource& files, const char* name) {
  const auto file = files(name);
  if (!file) return Json::object();
  return read_or_name_file(*file, [](const std::string& text) {
    Json settings = parse_to_depth(text, 5);
    if (!settings.is_object()) throw Error("it is not a JSON object");
    return settings;
  });
}

TokenizerClass class_of(const Json& config, const Json& model_config, const Json& file, bool is_older_pair) {
  const Json& model_type = field(model_config, "model_type");
  if (model_type == "bart") return TokenizerClass::bart;
  const Json& named = field(config.contains("tokenizer_class") ? config : model_config, "tokenizer_class");
  if (named.is_null()) {
    const Json& vocabulary = field(field(file, "model"), "vocab");
    if (model_type == "roberta" || (model_type.is_null() && is_byte_level(file) &&
                                    vocabulary.contains("<pad>") && vocabulary.contains("</s>")))
      return TokenizerClass::bart;
    return model_type == "gpt2" || is_older_pair ? TokenizerClass::gpt2 : TokenizerClass::generic;
  }
  const std::string name = named;
  if (name.starts_with("BartTokenizer") || name.starts_with("RobertaTokenizer")) return TokenizerClass::bart;
  if (name.starts_with("GPT2Tokenizer")) return TokenizerClass::gpt2;
  if (name.starts_with("LlamaTokenizer") && !is_byte_level(file)) return TokenizerClass::llama;
  if (is_older_pair)
    throw Error("the tokenizer_class ", in_quotes(name), " needs a ", byte_pair_file, " to say what it does");
  return TokenizerClass::generic;
}

Json default_tokens(TokenizerClass kind) {
  if (kind == TokenizerClass::generic) return Json::object();
  if (kind == TokenizerClass::gpt2)
    return {{"bos_token", "<|endoftext|>"}, {"eos_token", "<|endoftext|>"}, {"unk_token", "<|endoftext|>"}};
  Json tokens{{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
  if (kind == TokenizerClass::bart)
    tokens.update({{"pad_token", "<pad>"}, {"mask_token", {{"content", "<mask>"}, {"lstrip", true}}}});
  return tokens;
}

/// A token is given as its text, or as an object with its flags.
const Json& content_of(const Json& token) { return token.is_object() ? token.at("content") : token; }

/// The added_tokens of a tokenizer.json.
class AddedTokenList {
 public:
  explicit AddedTokenList(Json& file)
      : vocabulary_(file.at("model").at("vocab")), tokens_(file["added_tokens"]) {
    if (tokens_.is_null()) tokens_ = Json::array();
    for (const Json& id : vocabulary_) {
      if (id.is_number_integer()) next_id_ = std::max(next_id_, id.get<int32_t>() + int64_t{1});
    }
    for (size_t place = 0; place < tokens_.size(); ++place) {
      places_[tokens_[place].at("content")] = place;
      next_id_ = std::max(next_id_, tokens_[place].at("id").get<int32_t>() + int64_t{1});
    }
  }

  bool has(const Json& token) const { return places_.contains(content_of(token)); }
  bool is_in_vocabulary(const Json& token) const { return vocabulary_.contains(content_of(token)); }

  /// Gives the token's entry. A new one has the flags that `token` gives.
  Json& add(const Json& token, bool is_special) {
    const std::string content = content_of(token);
    if (const auto [place, is_new] = places_.try_emplace(content, tokens_.size()); !is_new)
      return tokens_[place->second];
    tokens_.push_back({{"id", is_in_vocabulary(token) ? vocabulary_[content] : Json(next_id_++)},
                       {"content", content},
                       {"special", is_special},
                       {"normalized", !is_special},
                       {"lstrip", false},
                       {"rstrip", false},
                       {"single_word", false}});
    set_flags(token, tokens_.back());
    return tokens_.back();
  }

  /// Tokens by id, from the file `source`. Flags that they give replace those in tokenizer.json.
  void add_numbered(const std::map<int64_t, Json>& tokens, const char* source) {
    for (const auto& [id, token] : tokens) {
      Json& entry = add(token, field(token, "special") == true);
      set_flags(token, entry);
      if (entry["id"] != id)
        throw Error(source, " gives the token ", entry["content"].dump(), " the id ", id,
                    ", but it would have ", entry["id"].dump());
    }
  }

 private:
  static void set_flags(const Json& token, Json& entry) {
    for (const char* flag : {"special", "normalized", "lstrip", "rstrip", "single_word"}) {
      if (field(token, flag).is_boolean()) entry[flag] = token[flag];
    }
  }

  const Json& vocabulary_;
  Json& tokens_;
  std::map<std::string, size_t> places_;
  int64_t next_id_ = 0;
};

/// Those with a role first.
std::vector<Json> special_tokens_in(const Json& config) {
  std::vector<Json> tokens;
  const auto add = [&](const Json& token) {
    if ((token.is_string() || token.contains("content")) && content_of(token) != Json(""))
      tokens.push_back(token);
  };
  for (const char* role : token_roles) add(field(config, role));
  for (const auto& entry : config.items()) {
    if (entry.key().ends_with("_token")) add(entry.value());
  }
  const bool has_extra = !field(config, "extra_special_tokens").empty();
  for (const Json& token : field(config, has_extra ? "extra_special_tokens" : "additional_special_tokens"))
    add(token);
  return tokens;
}

/// Also gives `config` the special tokens that it takes from elsewhere.
void add_tokens(const FileSource& files, TokenizerClass kind, Json& config, AddedTokenList& list) {
  const bool is_listed = config.contains("added_tokens_decoder");
  if (!is_listed) config.update(read_settings(files, "special_tokens_map.json"));
  const Json defaults = default_tokens(kind);
  for (const auto& entry : defaults.items()) {
    // A BART that was trained without one of these has no embedding for it.
    if (kind != TokenizerClass::bart || list.has(entry.value()) || list.is_in_vocabulary(entry.value()))
      config.emplace(entry.key(), entry.value());
  }
  const std::vector<Json> special = special_tokens_in(config);
  const char* source = is_listed ? tokenizer_config_file : "added_tokens.json";
  const Json listed = is_listed ? config["added_tokens_decoder"] : read_settings(files, source);
  std::map<int64_t, Json> numbered;
  for (const auto& entry : listed.items()) {
    if (is_listed) {
      numbered[Json::parse(entry.key())] = entry.value();
    } else if (const Json content = entry.key(); !list.has(content)) {
      const auto is_it = [&](const Json& token) { return content_of(token) == content; };
      numbered[entry.value()] = {{"content", content}, {"special", std::ranges::any_of(special, is_it)}};
    }
  }
  list.add_numbered(numbered, source);
  for (const Json& token : special) list.add(token, /*is_special=*/true)["special"] = true;
}

void set_template(const Json& config, bool has_begin, bool has_end, AddedTokenList& list, Json& file) {
  const auto token = [&](const char* role, bool is_wanted) {
    std::map<std::string, int64_t> tokens;
    if (is_wanted && !field(config, role).is_null())
      tokens[content_of(config[role])] = list.add(config[role], /*is_special=*/true)["id"];
    return tokens;
  };
  file["post_processor"] = template_processor(token("bos_token", has_begin), token("eos_token", has_end));
}

Json settings_to_keep(const Json& config) {
  Json kept{{"split_special_tokens", field(config, "split_special_tokens") == true}};
  for (const char* role : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
    if (!field(config, role).is_null()) kept[role] = content_of(config[role]);
  }
  if (config.contains("chat_template")) kept["chat_template"] = config["chat_template"];
  return kept;
}

}  // namespace

Json apply_settings(const FileSource& files, bool is_older_pair, Json& file) {
  Json config = read_settings(files, tokenizer_config_file);
  const TokenizerClass kind = class_of(config, read_settings(files, "config.json"), file, is_older_pair);
  AddedTokenList list(file);
  add_tokens(files, kind, config, list);
  const bool is_plain_byte_level = field(field(file, "pre_tokenizer"), "type") == "ByteLevel";
  if (kind != TokenizerClass::generic && is_plain_byte_level &&
      field(config, "add_prefix_space").is_boolean())
    file["pre_tokenizer"]["add_prefix_space"] = config["add_prefix_space"];
  if (kind == TokenizerClass::bart) {
    const std::vector<Json> processors = steps_of(field(file, "post_processor"));
    if (std::ranges::all_of(processors, [](const Json& step) { return step.at("type") == "ByteLevel"; }))
      set_template(config, true, true, list, file);
  } else if (is_older_pair) {
    // Where there is a tokenizer.json, Hugging Face ignores these two.
    set_template(config, field(config, "add_bos_token") == true, field(config, "add_eos_token") == true, list,
                 file);
  }
  Json kept = settings_to_keep(config);
  // Version 4 of transformers would otherwise turn it off.
  if (is_plain_byte_level) kept["add_prefix_space"] = file["pre_tokenizer"].value("add_prefix_space", false);
  return kept;
}

}  // namespace mantissa::data
