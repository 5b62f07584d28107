// What tokens.py compares with Hugging Face. TOKENIZER is a folder, or a text whose characters are the
// tokens.
//
//   token_probe TOKENIZER texts JSON     the tokens and decodings of each text of a list
//   token_probe TOKENIZER file TEXT      the tokens of a file
//   token_probe TOKENIZER count TEXT     only how many they are, and their checksum
//   token_probe TOKENIZER save FOLDER

#include <nlohmann/json.hpp>

#include <iostream>
#include <utility>

#include "mantissa/core/error.h"
#include "mantissa/data/token_text.h"

using namespace mantissa;
using Json = nlohmann::json;

namespace {

data::Tokens encode_by_character(const data::Tokenizer& tokenizer, std::string_view rest) {
  data::Tokens all;
  const auto next_character = [&] {
    size_t bytes = rest.empty() ? 0 : 1;
    while (bytes < rest.size() && (rest[bytes] & 0xC0) == 0x80) ++bytes;
    return std::exchange(rest, rest.substr(bytes)).substr(0, bytes);
  };
  tokenizer.encode_pieces(next_character, [&](const data::Tokens& tokens) {
    all.insert(all.end(), tokens.begin(), tokens.end());
  });
  return all;
}

Json describe(const data::Tokenizer& tokenizer, const std::string& text) {
  const data::Tokens tokens = tokenizer.encode(text);
  data::TextStream stream(tokenizer, {});
  std::string streamed;
  for (const int64_t token : tokens) streamed += stream.add(token);
  return {{"tokens", tokens},
          {"plain", tokenizer.encode_plain(text)},
          {"in pieces", encode_by_character(tokenizer, text)},
          {"decoded", tokenizer.decode_exact(tokens)},
          {"streamed", streamed + stream.finish()}};
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 4) throw InputError("usage: token_probe TOKENIZER texts|file|count|save PATH");
  const std::filesystem::path source = arguments[1], path = arguments[3];
  const std::string command = arguments[2];
  const auto tokenizer =
      is_directory(source) ? data::load_tokenizer(source) : data::character_tokenizer({source});
  if (!tokenizer) throw InputError(source, " has no tokeniser");
  if (command == "texts") {
    for (const Json& text : Json::parse(read_text_file(path, 1 << 30)))
      std::cout << describe(*tokenizer, text).dump(-1, ' ', true) << '\n';
  } else if (command == "save") {
    for (const auto& [name, contents] : tokenizer->files()) write_text_file(path / name, contents);
  } else if (const data::TokenText text = data::tokenize_file(path, *tokenizer); command == "file") {
    std::cout << Json(text.read(0, text.size())) << '\n';
  } else {
    std::cout << text.size() << " tokens of " << tokenizer->size() << ", " << text.checksum() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
