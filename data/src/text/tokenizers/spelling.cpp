#include "text/tokenizers/spelling.h"

#include <array>
#include <charconv>

#include "unicode.h"

namespace mantissa::data {
namespace {

/// GPT-2 spells each byte as one visible character: its own in Latin-1, or else the next from U+0100.
constexpr auto bytes_by_character = [] {
  std::array<int, 512> bytes{};
  bytes.fill(-1);
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 127) || (byte > 160 && byte != 173);
    bytes[is_visible ? byte : spare++] = byte;
  }
  return bytes;
}();

}  // namespace

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  size_t place = text.find(from);
  if (from.empty() || place == std::string::npos) return text;
  std::string result;
  size_t done = 0;
  for (; place != std::string::npos; done = place + from.size(), place = text.find(from, done))
    result.append(text, done, place - done).append(to);
  return result.append(text, done);
}

std::string with_byte_token_read(std::string entry) {
  unsigned char byte = 0;
  const bool is_byte = entry.size() == 6 && entry.starts_with("<0x") && entry.ends_with('>') &&
                       std::from_chars(&entry[3], &entry[5], byte, 16).ptr == &entry[5];
  return is_byte ? std::string(1, static_cast<char>(byte)) : std::move(entry);
}

std::optional<std::string> read_byte_level(std::string_view entry) {
  std::string bytes;
  while (!entry.empty()) {
    const auto [code, length] = first_character(entry);
    if (code >= bytes_by_character.size() || bytes_by_character[code] < 0) return {};
    bytes += static_cast<char>(bytes_by_character[code]);
    entry.remove_prefix(length);
  }
  return bytes;
}

Decoder::Decoder(const Json& decoder) {
  for (const Json& step : steps_of(decoder)) add_step(step);
}

void Decoder::add_step(const Json& step) {
  const std::string type = step.at("type");
  const auto add_replacement = [&](const std::string& from, const std::string& to) {
    changes_.emplace_back([from, to](std::string entry) { return replaced(std::move(entry), from, to); });
  };
  if (type == "Fuse") {
    is_fused_ = true;
  } else if (type == "Strip" && is_fused_ && !drops_first_space_ && step.at("content") == " " &&
             step.at("start") <= 1 && step.at("stop") == 0) {
    drops_first_space_ = step.at("start") == 1;
  } else if (type == "ByteLevel" && !is_fused_ && changes_.empty()) {
    is_byte_level_ = is_fused_ = true;
  } else if (type == "ByteFallback" && !is_fused_) {
    changes_.emplace_back(with_byte_token_read);
  } else if (type == "Replace" && !is_fused_ && step.at("pattern").contains("String")) {
    add_replacement(step["pattern"]["String"], step.at("content"));
  } else if (type == "Metaspace" && !is_fused_) {
    add_replacement(step.at("replacement"), " ");
    drops_first_space_ = field(step, "prepend_scheme") != "never" && field(step, "add_prefix_space") != false;
  } else {
    refuse_step("decoder", step,
                "ByteLevel, Metaspace, ByteFallback and Replace of a string, then Fuse, then Strip of one "
                "leading space");
  }
}

std::string Decoder::bytes_of(std::string entry, bool is_added) const {
  if (is_byte_level_ && !is_added) return read_byte_level(entry).value_or(entry);
  for (const auto& change : changes_) entry = change(std::move(entry));
  return entry;
}

}  // namespace mantissa::data
