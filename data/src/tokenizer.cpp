#include "mantissa/data/tokenizer.h"

#include <nlohmann/json.hpp>

#include "tokenizer_kinds.h"

#include "mantissa/core/error.h"

namespace mantissa::data {
namespace {

using Json = nlohmann::json;

template <class Read>
auto naming_faults(const NamedFile& file, Read read) try {
  return read(file.contents);
} catch (const std::exception& error) {
  throw InputError("cannot use ", file.path, ": ", error.what());
}

TokenizerConfig parse_tokenizer_config(const std::string& json) {
  const Json config =
      Json::parse(json, [](int depth, Json::parse_event_t, const Json&) { return depth < 2; });
  TokenizerConfig options{.split_special_tokens = config.value("split_special_tokens", false)};
  if (config.value("add_prefix_space", Json()).is_boolean())
    options.add_prefix_space = config["add_prefix_space"];
  return options;
}

}  // namespace

std::string to_json(const TokenizerConfig& options) {
  // The class for BART would set aside what tokenizer.json says.
  Json config{{"tokenizer_class", "PreTrainedTokenizerFast"},
              {"bos_token", "<s>"},
              {"pad_token", "<pad>"},
              {"eos_token", "</s>"},
              {"unk_token", "<unk>"},
              {"split_special_tokens", options.split_special_tokens},
              {"clean_up_tokenization_spaces", false},
              {"model_input_names", {"input_ids", "attention_mask"}}};
  if (options.add_prefix_space) config["add_prefix_space"] = *options.add_prefix_space;
  return config.dump(2) + "\n";
}

std::string one_line(std::string text) {
  std::ranges::replace_if(
      text, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

std::unique_ptr<Tokenizer> load_tokenizer(const std::filesystem::path& folder) {
  return load_tokenizer(files_in(folder));
}

std::unique_ptr<Tokenizer> load_tokenizer(const FileSource& files) {
  if (const auto model = files(sentencepiece_file))
    return naming_faults(*model, make_sentencepiece_tokenizer);
  if (const auto vocabulary = files(byte_pair_file)) {
    const auto config = files(tokenizer_config_file);
    const TokenizerConfig options =
        config ? naming_faults(*config, parse_tokenizer_config) : TokenizerConfig();
    return naming_faults(*vocabulary,
                         [&](const std::string& json) { return make_byte_pair_tokenizer(json, options); });
  }
  if (const auto merges = files("merges.txt"))
    throw InputError(merges->path.parent_path() / byte_pair_file,
                     " is missing; get it from where the rest of the folder came from");
  return nullptr;
}

}  // namespace mantissa::data
