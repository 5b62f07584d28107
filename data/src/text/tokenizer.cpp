#include "mantissa/data/tokenizer.h"

#include <bit>
#include <utility>

#include "text/valid_text.h"
#include "unicode.h"

namespace mantissa::data {
namespace {

std::string bytes_of(const Tokenizer& tokenizer, const Tokens& tokens, bool keeps_special) {
  std::string bytes;
  for (const int64_t token : tokens) {
    if (const TokenSpelling spelling = tokenizer.spelling(token); keeps_special || !spelling.is_special)
      bytes += spelling.bytes;
  }
  if (tokenizer.drops_first_space() && bytes.starts_with(' ')) bytes.erase(0, 1);
  return bytes;
}

/// All but the start of a character that more bytes could complete.
size_t finished_bytes(std::string_view bytes) {
  if (bytes.empty()) return 0;
  const size_t start = character_start(bytes, bytes.size() - 1);
  const size_t length = std::countl_one(static_cast<unsigned char>(bytes[start]));
  return length <= 4 && start + length > bytes.size() ? start : bytes.size();
}

}  // namespace

void Tokenizer::encode_pieces(const TextPieces& next_piece,
                              const std::function<void(const Tokens&)>& take) const {
  std::string text;
  for (std::string_view piece = next_piece(); !piece.empty(); piece = next_piece()) text += piece;
  take(encode_plain(text));
}

std::string Tokenizer::decode(const Tokens& tokens) const {
  return one_line(bytes_of(*this, tokens, /*keeps_special=*/false));
}

std::string Tokenizer::decode_exact(const Tokens& tokens) const {
  return valid_text(bytes_of(*this, tokens, /*keeps_special=*/true));
}

TextStream::TextStream(const Tokenizer& tokenizer, const Tokens& prompt)
    : tokenizer_(&tokenizer), drops_space_(tokenizer.drops_first_space()) {
  for (const int64_t token : prompt) add(token);
}

std::string TextStream::add(int64_t token) {
  const auto [bytes, is_special] = tokenizer_->spelling(token);
  if (is_special || bytes.empty()) return {};
  held_.append(bytes, std::exchange(drops_space_, false) && bytes.starts_with(' ') ? 1 : 0);
  std::string finished = held_.substr(0, finished_bytes(held_));
  held_.erase(0, finished.size());
  return valid_text(std::move(finished));
}

std::string TextStream::finish() { return valid_text(std::exchange(held_, {})); }

}  // namespace mantissa::data
