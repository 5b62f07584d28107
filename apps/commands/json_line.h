#pragma once

#include <nlohmann/json.hpp>

#include "common/terminal.h"

namespace mantissa::apps {

using Json = nlohmann::ordered_json;

inline void print_json(const Json& json) {
  print_line(json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace mantissa::apps
