#pragma once

#include <string>
#include <string_view>

// Text that is not UTF-8, as a file's name may be, comes back as it is.

namespace mantissa::data {

/// One of Unicode's normal forms. macOS stores names decomposed, and most other systems composed.
struct NormalForm {
  bool composed = true;
  bool compatible = false;  ///< As in NFKC and NFKD.
};

std::string normalized(const std::string& text, NormalForm form = {});
std::string in_lower_case(const std::string& text);
/// Equal for texts that differ only in letter case or composition.
std::string case_folded(const std::string& text);

/// How many bytes at the start of `text` are whole UTF-8 characters.
size_t valid_utf8_bytes(std::string_view text);
/// Where the character starts that the byte at `place` is part of.
size_t character_start(std::string_view text, size_t place);

struct Character {
  char32_t code;
  size_t bytes;
};

/// `text` must start with one.
Character first_character(std::string_view text);
/// `text` must end with one.
Character last_character(std::string_view text);
std::string in_utf8(char32_t code);
/// Unicode's White_Space.
bool is_white_space(char32_t code);
/// As \w in a regular expression: a letter, a mark, a digit or a connector such as the underscore.
bool is_word_character(char32_t code);

}  // namespace mantissa::data
