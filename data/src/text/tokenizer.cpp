#include "mantissa/data/tokenizer.h"

#include <nlohmann/json.hpp>

#include <set>
#include <sstream>

#include "text/json_depth.h"
#include "text/tokenizer_kinds.h"

#include "mantissa/core/error.h"

namespace mantissa::data {
namespace {

using Json = nlohmann::json;

constexpr std::array usual_tokens{"<s>", "<pad>", "</s>", "<unk>", "<mask>"};

template <class Read>
auto read_or_name_file(const NamedFile& file, Read read) try {
  return read(file.contents);
} catch (const std::exception& error) {
  throw InputError("cannot use ", file.path, ": ", error.what());
}

/// What tokenizer.json would be for a folder that has only vocab.json and merges.txt.
std::optional<NamedFile> from_older_files(const FileSource& files) {
  const auto merges = files("merges.txt"), vocabulary = files("vocab.json");
  if (!merges) return {};
  if (!vocabulary)
    throw InputError(merges->path.parent_path() / byte_pair_file,
                     " is missing; get it from where the rest of the folder came from");
  return read_or_name_file(*vocabulary, [&](const std::string& text) {
    const Json spelling{{"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", true}};
    Json file{{"model", {{"type", "BPE"}, {"vocab", parse_to_depth(text, 2)}, {"merges", Json::array()}}},
              {"pre_tokenizer", spelling},
              {"decoder", spelling},
              {"post_processor",
               {{"type", "RobertaProcessing"},
                {"cls", {"<s>", begin_token}},
                {"sep", {"</s>", end_token}},
                {"add_prefix_space", false},
                {"trim_offsets", true}}}};
    std::istringstream lines(merges->contents);
    for (std::string left, right, line; std::getline(lines, line);) {
      if (!line.starts_with("#version") && std::istringstream(line) >> left >> right)
        file["model"]["merges"].push_back(concat(left, " ", right));
    }
    for (const std::string name : usual_tokens) {
      if (!file["model"]["vocab"].contains(name)) continue;
      file["added_tokens"].push_back({{"id", file["model"]["vocab"][name]},
                                      {"content", name},
                                      {"special", true},
                                      {"normalized", false},
                                      {"lstrip", name == "<mask>"},
                                      {"rstrip", false},
                                      {"single_word", false}});
    }
    return NamedFile{vocabulary->path, file.dump()};
  });
}

/// Hugging Face also takes added tokens from these files, and saves them all in tokenizer.json.
void refuse_other_added_tokens(const NamedFile& file, const std::string& vocabulary) {
  read_or_name_file(file, [&](const std::string& text) {
    Json listed = parse_to_depth(text, 5), tokens = Json::array();
    for (const auto& entry : listed.items()) {
      if (file.path.filename() == "added_tokens.json") tokens.push_back(entry.key());
      if (entry.value().is_structured() &&
          (entry.key() == "added_tokens_decoder" || entry.key().ends_with("_special_tokens")))
        std::copy(entry.value().begin(), entry.value().end(), std::back_inserter(tokens));
    }
    std::set<std::string> known(usual_tokens.begin(), usual_tokens.end());
    for (const Json& token :
         tokens.empty() ? tokens : parse_to_depth(vocabulary, 4).value("added_tokens", Json::array()))
      known.insert(token.value("content", ""));
    for (const Json& token : tokens) {
      if (const std::string content = token.is_object() ? token.at("content") : token;
          !known.contains(content))
        throw Error("it adds the token ", in_quotes(content), ", which ", byte_pair_file,
                    " does not; load and save the tokenizer with transformers");
    }
  });
}

TokenizerConfig parse_tokenizer_config(const std::string& json) {
  const Json config = parse_to_depth(json, 2);
  TokenizerConfig options{.split_special_tokens = config.value("split_special_tokens", false)};
  if (config.value("add_prefix_space", Json()).is_boolean())
    options.add_prefix_space = config["add_prefix_space"];
  return options;
}

}  // namespace

std::string to_json(const TokenizerConfig& options) {
  // BartTokenizer would override the settings in tokenizer.json.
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
    return read_or_name_file(*model, make_sentencepiece_tokenizer);
  std::optional<NamedFile> vocabulary = files(byte_pair_file);
  if (!vocabulary) vocabulary = from_older_files(files);
  if (!vocabulary) return nullptr;
  const auto config = files(tokenizer_config_file);
  const TokenizerConfig options =
      config ? read_or_name_file(*config, parse_tokenizer_config) : TokenizerConfig();
  auto tokenizer = read_or_name_file(
      *vocabulary, [&](const std::string& json) { return make_byte_pair_tokenizer(json, options); });
  for (const char* name : {tokenizer_config_file, "added_tokens.json", "special_tokens_map.json"}) {
    if (const auto file = files(name)) refuse_other_added_tokens(*file, vocabulary->contents);
  }
  return tokenizer;
}

}  // namespace mantissa::data
