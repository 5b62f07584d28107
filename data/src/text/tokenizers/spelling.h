#pragma once

#include "text/tokenizers/json_parts.h"

// How a vocabulary's entries stand for bytes.

namespace mantissa::data {

std::string replaced(std::string text, std::string_view from, std::string_view to);
/// The byte that an entry such as <0x0A> stands for. Any other entry comes back as it is.
std::string with_byte_token_read(std::string entry);
/// The bytes of an entry of a byte-level vocabulary, unless it has a character that stands for none.
std::optional<std::string> read_byte_level(std::string_view entry);

/// The decoder of a tokenizer.json, as what it does to each token and what to the start of a text.
class Decoder {
 public:
  /// Throws an Error that names any step that it cannot follow.
  explicit Decoder(const Json& decoder);

  std::string bytes_of(std::string entry, bool is_added) const;
  bool drops_first_space() const { return drops_first_space_; }

 private:
  void add_step(const Json& step);

  std::vector<std::function<std::string(std::string)>> changes_;
  bool is_byte_level_ = false, is_fused_ = false, drops_first_space_ = false;
};

}  // namespace mantissa::data
