#include "text/text_pieces.h"
#include "text/tokenizers/tokenizer_kinds.h"
#include "unicode.h"

namespace mantissa::data {

std::unique_ptr<Tokenizer> character_tokenizer(const std::vector<std::filesystem::path>& texts) {
  if (texts.empty()) throw Error("character_tokenizer: needs at least one file");
  constexpr char32_t code_points = 0x110000;
  std::vector<bool> is_seen(code_points);
  for (const std::filesystem::path& path : texts) {
    PieceReader reader(path);
    for (std::string_view rest = reader.next(); !rest.empty();) {
      const auto [code, bytes] = first_character(rest);
      is_seen[code] = true;
      rest = bytes < rest.size() ? rest.substr(bytes) : reader.next();
    }
  }
  Json vocabulary = Json::object();
  for (char32_t code = 0; code < code_points; ++code) {
    if (is_seen[code]) vocabulary.emplace(in_utf8(code), vocabulary.size());
  }
  // BPE without merges leaves each character a token.
  const Json file{{"version", "1.0"},
                  {"added_tokens", Json::array()},
                  {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", Json::array()}}},
                  {"decoder", {{"type", "Fuse"}}}};
  return make_byte_pair_tokenizer(
      file, {}, {{byte_pair_file, file.dump()}, {tokenizer_config_file, config_to_save({})}});
}

}  // namespace mantissa::data
