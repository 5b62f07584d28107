#pragma once

#include <nlohmann/json.hpp>

#include "mantissa/core/error.h"
#include "mantissa/core/file.h"

// For reading Hugging Face's configuration files.

namespace mantissa::models {

using Json = nlohmann::json;

/// Leaves `field` as it is if the key is missing or null.
template <class T>
void read(const Json& json, const char* key, T& field) {
  const Json value = json.value(key, Json());
  if (value.is_null()) return;
  const bool fits = std::is_floating_point_v<T>  ? value.is_number()
                    : std::is_same_v<T, int64_t> ? value.is_number_integer()
                                                 : value.type() == Json(field).type();
  if (!fits)
    throw InputError(key, " needs a value such as ", Json(field).dump(), ", but is ",
                     in_quotes(value.dump()));
  field = value.get<T>();
}

template <class T>
void read(const Json& json, const char* key, std::optional<T>& field) {
  if (!json.value(key, Json()).is_null()) read(json, key, field.emplace());
}

inline void check_range(const char* key, auto value, int64_t least, int64_t most) {
  if (!(value >= least && value <= most))
    throw InputError(key, " must be from ", least, " to ", most, ", but is ", value);
}

/// Gives `parse(json)`, with any fault as an InputError that names the file and `what` it should be.
template <class Parse>
auto parse_object(const NamedFile& file, const char* what, Parse parse) try {
  const auto shallow = [](int depth, Json::parse_event_t, const Json&) { return depth < 4; };
  const Json json = Json::parse(file.contents, shallow, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  if (!json.is_object()) throw InputError("it is not a JSON object");
  return parse(json);
} catch (const std::exception& error) {
  throw InputError("cannot read ", file.path, " as ", what, ": ", error.what());
}

/// Whether generation_config.json may have this key. Older models keep those in config.json.
bool is_generation_key(const std::string& key);

}  // namespace mantissa::models
