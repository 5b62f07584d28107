#include "unicode.h"

#include <utf8proc.h>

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

}  // namespace mantissa::data
