#include "text/valid_text.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "unicode.h"

namespace mantissa::data {

std::string valid_text(std::string bytes) {
  using Json = nlohmann::json;
  if (valid_utf8_bytes(bytes) == bytes.size()) return bytes;
  return Json::parse(Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace));
}

std::string one_line(std::string bytes) {
  std::ranges::replace_if(
      bytes, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
  return valid_text(std::move(bytes));
}

}  // namespace mantissa::data
