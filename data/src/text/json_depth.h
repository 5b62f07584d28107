#pragma once

#include <nlohmann/json.hpp>

namespace mantissa::data {

/// Drops values that are nested `max_depth` deep, as copying or printing them could overflow the stack.
inline nlohmann::json parse_to_depth(const std::string& text, int max_depth) {
  using Json = nlohmann::json;
  return Json::parse(text, [&](int depth, Json::parse_event_t, const Json&) { return depth < max_depth; });
}

}  // namespace mantissa::data
