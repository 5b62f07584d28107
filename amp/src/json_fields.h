#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>

#include "mantissa/amp/recipe.h"

// Reading a policy file's values, so that each mistake names the keys that lead to it.

namespace mantissa::amp {

/// Ordered, as the last matching layer rule wins.
using Json = nlohmann::ordered_json;

inline const Json& expect(bool fits, std::string_view wanted, const Json& value) {
  if (!fits) throw InputError("expected ", wanted, ", but found a value of type ", value.type_name());
  return value;
}

inline std::string as_text(const Json& value) { return expect(value.is_string(), "a string", value); }
inline bool as_flag(const Json& value) { return expect(value.is_boolean(), "true or false", value); }

inline int as_count(const Json& value) {
  if (value.is_number() && (!value.is_number_unsigned() || value > INT32_MAX))
    throw InputError("expected a whole number from 0 to ", INT32_MAX, ", but found ", value.dump());
  return expect(value.is_number(), "a whole number", value);
}

inline std::vector<std::string> as_names(const Json& value) {
  std::vector<std::string> names;
  for (const Json& name : expect(value.is_array(), "a list in [ ]", value)) names.push_back(as_text(name));
  return names;
}

struct Field {
  std::string key;
  std::function<void(const Json& value)> read;
};

/// Calls `read(key, value)` for each member of an object.
inline void read_members(const Json& object,
                         const std::function<void(const std::string&, const Json&)>& read) {
  for (const auto& member : expect(object.is_object(), "one JSON object, in { }", object).items()) {
    try {
      read(member.key(), member.value());
    } catch (const InputError& error) {
      throw InputError("at the key ", in_quotes(member.key()), ": ", error.what());
    }
  }
}

inline void read_fields(const Json& object, const std::vector<Field>& fields) {
  read_members(object, [&](const std::string& key, const Json& value) {
    const auto field = std::ranges::find(fields, key, &Field::key);
    if (field != fields.end()) return field->read(value);
    std::vector<std::string> keys(fields.size());
    std::ranges::transform(fields, keys.begin(), &Field::key);
    throw InputError("the only keys here are ", join(keys));
  });
}

Recipe read_recipe(const Json& object);
Json write_recipe(const Recipe& recipe);

}  // namespace mantissa::amp
