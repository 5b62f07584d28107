#include <sstream>

#include "text/tokenizers/settings.h"
#include "text/tokenizers/tokenizer_kinds.h"

namespace mantissa::data {
namespace {

constexpr const char* chat_template_file = "chat_template.jinja";

/// What tokenizer.json would be for a folder that has only vocab.json and merges.txt.
Json from_older_pair(const std::string& vocabulary, const std::string& merges) {
  const Json spelling{{"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", true}};
  Json file{{"model", {{"type", "BPE"}, {"vocab", parse_to_depth(vocabulary, 2)}, {"merges", Json::array()}}},
            {"pre_tokenizer", spelling},
            {"decoder", spelling}};
  std::istringstream lines(merges);
  for (std::string left, right, line; std::getline(lines, line);) {
    if (!line.starts_with("#version") && std::istringstream(line) >> left >> right)
      file["model"]["merges"].push_back(concat(left, " ", right));
  }
  return file;
}

/// `merges` is given if `vocabulary` is vocab.json.
std::unique_ptr<Tokenizer> load_byte_pairs(const FileSource& files, const NamedFile& vocabulary,
                                           const std::optional<NamedFile>& merges) {
  return read_or_name_file(vocabulary, [&](const std::string& text) {
    const Json given = merges ? from_older_pair(text, merges->contents) : parse_to_depth(text, 16);
    Json file = given;
    const Json config = apply_settings(files, merges.has_value(), file);
    std::map<std::string, std::string> to_save{
        {byte_pair_file, !merges && file == given ? text : file.dump()},
        {tokenizer_config_file, config_to_save(config)}};
    if (const auto chat = files(chat_template_file)) to_save[chat_template_file] = chat->contents;
    return make_byte_pair_tokenizer(file, config, std::move(to_save));
  });
}

}  // namespace

std::unique_ptr<Tokenizer> load_tokenizer(const std::filesystem::path& folder) {
  return load_tokenizer(files_in(folder));
}

std::unique_ptr<Tokenizer> load_tokenizer(const FileSource& files) {
  if (const auto model = files(sentencepiece_file))
    return read_or_name_file(*model, make_sentencepiece_tokenizer);
  if (const auto file = files(byte_pair_file)) return load_byte_pairs(files, *file, {});
  const auto merges = files("merges.txt"), vocabulary = files("vocab.json");
  if (merges && vocabulary) return load_byte_pairs(files, *vocabulary, merges);
  if (const auto other = merges ? merges : files("tokenizer.model"))
    throw InputError(other->path.parent_path() / byte_pair_file,
                     " is missing; get it from where the rest of the folder came from");
  return nullptr;
}

}  // namespace mantissa::data
