#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "mantissa/data/limits.h"

// A fault is an InputError that names the file and the cause.

namespace mantissa::data {

/// The lines of a UTF-8 file, gzipped or not, without their ends (LF or CRLF) or a byte-order mark.
std::vector<std::string> read_lines(const std::filesystem::path& path);
std::vector<std::string> read_standard_input();
bool is_utf8(const std::string& text);
inline bool is_blank(const std::string& line) { return line.find_first_not_of(" \t") == std::string::npos; }

/// Two files in which line i of one translates line i of the other.
struct FilePair {
  std::filesystem::path source, target;
};

struct ParallelText {
  std::vector<std::string> sources, targets;
  FilePair files = {};  ///< Where it came from.

  int64_t size() const { return std::ssize(sources); }
};

ParallelText load_parallel_text(const FilePair& files);

struct Corpus {
  ParallelText train;
  std::optional<ParallelText> test;
};

/// `path` is a folder, a folder above it, or an archive of either. A pair is STEM.SOURCE and STEM.TARGET,
/// gzipped or not, where the first stem that starts with train is trained on, and that with test, val or dev
/// tested on.
Corpus load_corpus(const std::filesystem::path& path, const std::string& source_language,
                   const std::string& target_language);

/// Moves every 20th pair, or fewer if that is over 1,000, out of `text`.
ParallelText hold_out(ParallelText& text);

}  // namespace mantissa::data
