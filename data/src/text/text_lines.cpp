#include <algorithm>
#include <array>

#include "sources/file_tree.h"
#include "text/text_pieces.h"
#include "unicode.h"

#include "mantissa/data/text_data.h"

namespace mantissa::data {
namespace {

void check_line(const fs::path& path, const std::string& line, size_t number) {
  if (line.find('\0') != std::string::npos || !is_utf8(line))
    throw InputError(path, " is not UTF-8 text, from line ", number, " on; save it as UTF-8");
}

}  // namespace

std::vector<std::string> lines_of(GzipFile file, bool allows_lone_returns) {
  const fs::path& path = file.path();
  std::vector<std::string> lines(1);
  std::array<char, 1 << 16> buffer;
  while (const size_t count = file.read_some(buffer.data(), buffer.size())) {
    for (const char byte : std::string_view(buffer.data(), count)) {
      if (byte == '\n') {
        check_line(path, lines.back(), lines.size());
        lines.emplace_back();
      } else if (lines.back() += byte; std::ssize(lines.back()) > max_line_bytes) {
        throw InputError(path, " has over ", max_line_bytes, " bytes in line ", lines.size(),
                         "; give each sentence a line");
      }
    }
  }
  check_line(path, lines.back(), lines.size());
  refuse_web_page(path, lines.front());
  if (lines.front().starts_with(byte_order_mark)) lines.front().erase(0, byte_order_mark.size());
  if (lines.back().empty()) lines.pop_back();
  for (std::string& line : lines) line.erase(line.find_last_not_of('\r') + 1);
  if (lines.size() == 1 && lines[0].find('\r') != std::string::npos && !allows_lone_returns)
    throw InputError(path, " ends its lines with CR alone; save it with LF or CRLF");
  return lines;
}

bool is_utf8(const std::string& text) { return valid_utf8_bytes(text) == text.size(); }

std::vector<std::string> read_lines(const fs::path& path) { return lines_of(GzipFile(path)); }

std::vector<std::string> read_standard_input() { return lines_of(GzipFile()); }

}  // namespace mantissa::data
