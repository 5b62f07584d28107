#pragma once

#include <filesystem>
#include <string>
#include <vector>

// The syntax of a --config file: flat TOML, with a key for each flag.

namespace mantissa::apps {

inline constexpr const char* flags_file = "run.toml";
inline constexpr int64_t max_config_bytes = int64_t{1} << 19;

struct ConfigEntry {
  enum class Kind : uint8_t { text, bare, list };

  std::string flag;  ///< Without its leading dashes.
  std::vector<std::string> values;
  Kind kind = Kind::text;  ///< Numbers and booleans are bare, that is, unquoted.
};

/// Underscores in a key stand for dashes. A fault is an InputError that gives the line.
std::vector<ConfigEntry> parse_config(std::string_view text);
std::string to_toml(const std::vector<ConfigEntry>& entries);

}  // namespace mantissa::apps
