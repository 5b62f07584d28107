#include "trainers/flags/config_file.h"

#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "mantissa/core/error.h"
#include "mantissa/data/text_data.h"

namespace mantissa::apps {
namespace {

std::string value_text(const std::string& flag, const toml::node& value) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* truth = value.as_boolean()) return truth->get() ? "true" : "false";
  if (const auto* whole = value.as_integer()) return concat(whole->get());
  if (const auto* real = value.as_floating_point()) return concat(real->get());
  throw InputError("in line ", value.source().begin.line, ", ", in_quotes(flag),
                   value.is_table() ? " is a table, but all keys belong at the top"
                                    : " needs a string, a number, true or false");
}

std::string toml_string(const std::string& text) {
  std::ostringstream quoted;
  quoted << toml::toml_formatter(toml::value(text), toml::format_flags::allow_unicode_strings);
  return quoted.str();
}

toml::table parse_toml(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) throw InputError("it is not UTF-8 text; save it as UTF-8");
  // toml++ recurses for each dot in a key.
  if (std::ranges::count(text, '.') > 10'000) throw InputError("it has too many dots to be a file of flags");
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw InputError("line ", error.source().begin.line,
                     " is not TOML, as in precision = \"bf16\" or lr = 0.1 (", error.description(), ")");
  }
}

}  // namespace

std::vector<ConfigEntry> parse_config(std::string_view text) {
  std::vector<ConfigEntry> entries;
  for (const auto& [key, value] : parse_toml(text)) {
    ConfigEntry entry{std::string(key.str())};
    std::ranges::replace(entry.flag, '_', '-');
    if (std::ranges::count(entries, entry.flag, &ConfigEntry::flag) > 0)
      throw InputError("the key ", in_quotes(entry.flag), " appears twice");
    if (const toml::array* list = value.as_array()) {
      entry.kind = ConfigEntry::Kind::list;
      for (const toml::node& item : *list) entry.values.push_back(value_text(entry.flag, item));
    } else {
      entry.values = {value_text(entry.flag, value)};
    }
    entries.push_back(entry);
    if (entries.size() > 1000) throw InputError("it has too many keys to be a file of flags");
  }
  return entries;
}

std::string to_toml(const std::vector<ConfigEntry>& entries) {
  std::string text;
  for (auto [flag, values, kind] : entries) {
    if (!std::ranges::all_of(values, data::is_utf8)) {
      text += concat("# Give --", flag, " on the command line: TOML holds only UTF-8.\n");
      continue;
    }
    if (kind != ConfigEntry::Kind::bare) std::ranges::transform(values, values.begin(), toml_string);
    text += concat(flag, " = ",
                   kind == ConfigEntry::Kind::list ? concat("[", join(values), "]") : values.back(), "\n");
  }
  return text;
}

}  // namespace mantissa::apps
