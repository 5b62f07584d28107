#pragma once

#include <nlohmann/json.hpp>

#include "mantissa/core/error.h"
#include "mantissa/core/file.h"

// For reading Hugging Face's configuration files.

namespace mantissa::models {

using Json = nlohmann::json;

inline constexpr int64_t most_width = 1 << 16, most_layers = 256, most_rows = 1 << 20;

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

/// A key that may have one id, or a list of them.
inline std::vector<int64_t> read_token_ids(const Json& json, const char* key) {
  const Json value = json.value(key, Json());
  std::vector<int64_t> ids;
  for (const Json& id : value) read(Json{{key, id}}, key, ids.emplace_back());
  return ids;
}

inline Json token_ids_json(const std::vector<int64_t>& ids) {
  return ids.empty() ? Json() : ids.size() == 1 ? Json(ids[0]) : Json(ids);
}

/// Leaves out a field that is unset.
template <class T>
void write(Json& json, const char* key, const T& field) {
  if constexpr (requires { field.has_value(); }) {
    if (field) json[key] = *field;
  } else {
    json[key] = field;
  }
}

/// For a setting of which the model supports only one value.
template <class T>
void require(const Json& json, const char* key, const T& wanted) {
  T given = wanted;
  read(json, key, given);
  if (given != wanted)
    throw InputError(key, " must be ", Json(wanted).dump(), ", but is ", Json(given).dump());
}

/// Hugging Face adds keys with each release, but a misspelt key would silently leave a size at its default.
/// So a key that is neither `followed` nor among the words of `inert` is an InputError, unless the file
/// `is_published` and the key is like none that is followed.
void refuse_unknown_keys(const Json& json, const std::vector<std::string>& followed, std::string_view inert,
                         bool is_published);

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
