#include "unicode.h"

#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <memory>

namespace mantissa::data {
namespace {

std::string mapped(const std::string& text, int options, utf8proc_custom_func change = nullptr) {
  utf8proc_uint8_t* bytes = nullptr;
  const auto length =
      utf8proc_map_custom(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes,
                          static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE), change, nullptr);
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  return length < 0 ? text : std::string(reinterpret_cast<const char*>(bytes), length);
}

/// Negative if `text` starts with no character.
utf8proc_ssize_t read_character(std::string_view text, utf8proc_int32_t& code) {
  code = static_cast<unsigned char>(text.front());
  if (code < 0x80) return 1;
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
}

}  // namespace

std::string normalized(const std::string& text, NormalForm form) {
  return mapped(text, (form.composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                          (form.compatible ? UTF8PROC_COMPAT : 0));
}

std::string in_lower_case(const std::string& text) {
  return mapped(text, 0, [](utf8proc_int32_t letter, void*) { return utf8proc_tolower(letter); });
}

std::string case_folded(const std::string& text) {
  return mapped(text, UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD);
}

size_t valid_utf8_bytes(std::string_view text) {
  size_t valid = 0;
  for (utf8proc_int32_t code = 0; valid < text.size();) {
    const auto bytes = read_character(text.substr(valid), code);
    if (bytes < 0) break;
    valid += bytes;
  }
  return valid;
}

size_t character_start(std::string_view text, size_t place) {
  while (place > 0 && place < text.size() && (text[place] & 0xC0) == 0x80) --place;
  return place;
}

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto bytes = read_character(text, code);
  return {static_cast<char32_t>(code), static_cast<size_t>(bytes)};
}

Character last_character(std::string_view text) {
  return first_character(text.substr(character_start(text, text.size() - 1)));
}

std::string in_utf8(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto count = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  return {bytes.begin(), bytes.begin() + count};
}

bool is_white_space(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_word_character(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  const bool is_joiner = code == 0x200C || code == 0x200D;
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || is_joiner;
}

}  // namespace mantissa::data
