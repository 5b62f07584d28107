#include "mantissa/data/text_data.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <set>

#include "formats.h"
#include "gzip_file.h"

namespace mantissa::data {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

void check_line(const fs::path& path, const std::string& line, size_t number) {
  if (line.find('\0') != std::string::npos || !is_utf8(line))
    throw InputError(path, " is not UTF-8 text, from line ", number, " on; save it as UTF-8");
}

std::vector<std::string> lines_of(GzipFile file) {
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
  if (lines.front().starts_with(byte_order_mark)) lines.front().erase(0, byte_order_mark.size());
  if (lines.back().empty()) lines.pop_back();
  for (std::string& line : lines) line.erase(line.find_last_not_of('\r') + 1);
  if (lines.size() == 1 && lines[0].find('\r') != std::string::npos)
    throw InputError(path, " ends its lines with CR alone; save it with LF or CRLF");
  return lines;
}

std::optional<fs::path> plain_or_gzipped(const fs::path& path) {
  for (const fs::path& candidate : {path, fs::path(concat(path, ".gz"))}) {
    if (is_present(candidate)) return candidate;
  }
  return {};
}

}  // namespace

bool is_utf8(const std::string& text) {
  thread_local const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-32LE", "UTF-8"),
                                                                       iconv_close);
  std::string wide(4 * text.size(), '\0');
  char* from = const_cast<char*>(text.data());
  char* to = wide.data();
  size_t unread = text.size();
  size_t room = wide.size();
  iconv(converter.get(), &from, &unread, &to, &room);
  return unread == 0;
}

std::vector<std::string> read_lines(const fs::path& path) { return lines_of(GzipFile(path)); }

std::vector<std::string> read_standard_input() { return lines_of(GzipFile()); }

std::optional<FilePair> find_parallel_files(const fs::path& folder, const std::string& prefix,
                                            const std::string& source_language,
                                            const std::string& target_language) {
  std::set<std::string> stems;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const fs::path name = entry.path().extension() == ".gz" ? entry.path().stem() : entry.path().filename();
    if (name.string().starts_with(prefix) &&
        (name.extension() == "." + source_language || name.extension() == "." + target_language))
      stems.insert(name.stem());
  }
  for (const std::string& stem : stems) {
    const auto source = plain_or_gzipped(folder / concat(stem, ".", source_language));
    const auto target = plain_or_gzipped(folder / concat(stem, ".", target_language));
    if (source && target) return FilePair{*source, *target};
  }
  if (stems.empty()) return {};
  throw InputError(folder, " has only one of ", *stems.begin(), ".", source_language, " and ", *stems.begin(),
                   ".", target_language);
}

ParallelText load_parallel_text(const FilePair& files) {
  ParallelText text{read_lines(files.source), read_lines(files.target)};
  // Blank lines at the very end pair with nothing.
  while (text.sources.size() > text.targets.size() && is_blank(text.sources.back())) text.sources.pop_back();
  while (text.targets.size() > text.sources.size() && is_blank(text.targets.back())) text.targets.pop_back();
  if (text.sources.size() != text.targets.size()) {
    throw InputError(files.source, " has ", text.sources.size(), " lines, but ", files.target, " has ",
                     text.targets.size(), "; each line needs its translation");
  }
  if (text.size() == 0) throw InputError(files.source, " and ", files.target, " hold no sentences");
  return text;
}

ParallelText hold_out(ParallelText& text) {
  if (text.size() < 2) throw InputError("one pair is too few to both train and test on");
  const int64_t period = text.size() / std::clamp<int64_t>(text.size() / 20, 1, 1000);
  ParallelText kept, held;
  for (int64_t i = 0; i < text.size(); ++i) {
    ParallelText& part = i % period == period - 1 && held.size() < 1000 ? held : kept;
    part.sources.push_back(std::move(text.sources[i]));
    part.targets.push_back(std::move(text.targets[i]));
  }
  text = std::move(kept);
  return held;
}

}  // namespace mantissa::data
