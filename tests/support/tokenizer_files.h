#pragma once

#include <nlohmann/json.hpp>

#include "support/checks.h"

#include "mantissa/data/tokenizer.h"

namespace mantissa::test {

using Json = nlohmann::json;

/// Byte b has the id 10 + b. Those that do not print are spelt with the characters from U+0100 on.
inline Json bart_like_file() {
  Json file = Json::parse(
      R"({"pre_tokenizer": {"type": "ByteLevel"}, "model": {"type": "BPE", "merges": ["b c", "a b", "Ġ a"],
      "vocab": {"<s>": 0, "<pad>": 1, "</s>": 2, "<unk>": 3, "bc": 4, "ab": 5, "Ġa": 6, "x1": 7, "x2": 8, "x3": 9, "<mask>": 266}}})");
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool prints = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    const std::string spelling =
        Json::parse(concat("\"\\u", in_hexadecimal(prints ? byte : spare++).substr(4), "\""));
    file["model"]["vocab"][spelling] = 10 + byte;
  }
  return file;
}

/// As Llama 2's, with no pre-tokeniser. Byte b has the id 10 + b.
inline Json llama_like_file() {
  Json file = Json::parse(R"({
      "added_tokens": [{"id": 1, "content": "<s>", "special": true}, {"id": 2, "content": "</s>", "special": true}],
      "normalizer": {"type": "Sequence", "normalizers": [
          {"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
      "model": {"type": "BPE", "byte_fallback": true, "unk_token": "<unk>", "fuse_unk": true,
          "vocab": {"<unk>": 0, "<s>": 1, "</s>": 2, "▁": 3, "a": 4, "b": 5, "▁a": 6, "ab": 7, "▁▁": 8, "aa": 9},
          "merges": [["▁", "a"], ["a", "b"], ["▁", "▁"], ["a", "a"]]},
      "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [1]}},
          "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]},
      "decoder": {"type": "Sequence", "decoders": [
          {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
          {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}})");
  for (int byte = 0; byte < 256; ++byte) {
    const std::string_view digits = "0123456789ABCDEF";
    file["model"]["vocab"][concat("<0x", digits[byte / 16], digits[byte % 16], ">")] = 10 + byte;
  }
  return file;
}

/// `changes` is a JSON merge patch, and `config` is tokenizer_config.json.
inline std::unique_ptr<data::Tokenizer> tokenizer_from(Json file, const std::string& changes = "{}",
                                                       const std::string& config = "{}") {
  file.merge_patch(Json::parse(changes));
  const TemporaryFolder folder;
  folder.write(data::byte_pair_file, file.dump());
  folder.write(data::tokenizer_config_file, config);
  return data::load_tokenizer(folder.path());
}

inline std::unique_ptr<data::Tokenizer> saved_and_loaded(const data::Tokenizer& tokenizer) {
  const TemporaryFolder folder;
  for (const auto& [name, contents] : tokenizer.files()) folder.write(name, contents);
  return data::load_tokenizer(folder.path());
}

}  // namespace mantissa::test
