#include "mantissa/data/text_data.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <set>

#include "file_tree.h"

#include "mantissa/core/messages.h"

namespace mantissa::data {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

void check_line(const fs::path& path, const std::string& line, size_t number) {
  if (line.find('\0') != std::string::npos || !is_utf8(line))
    throw InputError(path, " is not UTF-8 text, from line ", number, " on; save it as UTF-8");
}

ParallelText read_pair(const FileTree& tree, const FilePair& files) {
  ParallelText text{lines_of(tree.open(files.source)), lines_of(tree.open(files.target)), files};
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

struct PairFinder {
  const FileTree& tree;
  std::string source_ending, target_ending;

  /// Those that either language has.
  std::set<std::string> stems(const fs::path& folder, const std::string& prefix) const {
    std::set<std::string> found;
    for (const auto& [path, is_folder] : tree.list(folder)) {
      const fs::path name = path.extension() == ".gz" ? path.stem() : path.filename();
      if (!is_folder && name.string().starts_with(prefix) &&
          (name.extension() == source_ending || name.extension() == target_ending))
        found.insert(name.stem());
    }
    return found;
  }

  std::optional<fs::path> plain_or_gzipped(const fs::path& path) const {
    for (const fs::path& candidate : {path, fs::path(concat(path, ".gz"))}) {
      if (tree.is_file(candidate)) return candidate;
    }
    return {};
  }

  /// If there are only halves of pairs, it throws.
  std::optional<ParallelText> read(const fs::path& folder, const std::string& prefix) const {
    const std::set<std::string> candidates = stems(folder, prefix);
    for (const std::string& stem : candidates) {
      const auto source = plain_or_gzipped(folder / (stem + source_ending));
      const auto target = plain_or_gzipped(folder / (stem + target_ending));
      if (source && target) return read_pair(tree, {*source, *target});
    }
    if (candidates.empty()) return {};
    throw InputError(folder, " has only one of ", *candidates.begin(), source_ending, " and ",
                     *candidates.begin(), target_ending);
  }
};

}  // namespace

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
  refuse_web_page(path, lines.front());
  if (lines.front().starts_with(byte_order_mark)) lines.front().erase(0, byte_order_mark.size());
  if (lines.back().empty()) lines.pop_back();
  for (std::string& line : lines) line.erase(line.find_last_not_of('\r') + 1);
  if (lines.size() == 1 && lines[0].find('\r') != std::string::npos)
    throw InputError(path, " ends its lines with CR alone; save it with LF or CRLF");
  return lines;
}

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

ParallelText load_parallel_text(const FilePair& files) { return read_pair({}, files); }

Corpus load_corpus(const fs::path& path, const std::string& source_language,
                   const std::string& target_language) {
  const FileTree tree(path);
  const PairFinder finder{tree, "." + source_language, "." + target_language};
  std::vector<fs::path> found;
  if (tree.is_folder(path))
    found = tree.search(path, [&](const fs::path& folder) { return !finder.stems(folder, "train").empty(); });
  if (found.size() > 1)
    throw InputError(path, " holds several data sets, such as ", found[0], " and ", found[1],
                     "; name one with ", OptionName::data_path);
  if (found.empty()) {
    if (const auto archive =
            tree.is_folder(path) && !tree.is_archive() ? only_archive_in(path) : std::nullopt)
      return load_corpus(*archive, source_language, target_language);
    throw InputError("found no train.", source_language, " and train.", target_language, " in ", path,
                     "; fetch Multi30k with ", OptionName::download, ", set ", OptionName::languages,
                     ", or name two files with ", OptionName::text_files);
  }
  Corpus corpus{*finder.read(found[0], "train")};
  for (const char* prefix : {"test", "val", "dev"}) {
    if (!corpus.test) corpus.test = finder.read(found[0], prefix);
  }
  return corpus;
}

ParallelText hold_out(ParallelText& text) {
  if (text.size() < 2) throw InputError("one pair is too few to both train and test on");
  const int64_t period = text.size() / std::clamp<int64_t>(text.size() / 20, 1, 1000);
  ParallelText kept{.files = text.files}, held = kept;
  for (int64_t i = 0; i < text.size(); ++i) {
    ParallelText& part = i % period == period - 1 && held.size() < 1000 ? held : kept;
    part.sources.push_back(std::move(text.sources[i]));
    part.targets.push_back(std::move(text.targets[i]));
  }
  text = std::move(kept);
  return held;
}

}  // namespace mantissa::data
