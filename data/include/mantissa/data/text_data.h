#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// A fault is an InputError that names the file and the cause.

namespace mantissa::data {

inline constexpr int64_t max_line_bytes = 1 << 20;

/// The lines of a UTF-8 file, gzipped or not, without their ends (LF or CRLF) or a byte-order mark.
std::vector<std::string> read_lines(const std::filesystem::path& path);
std::vector<std::string> read_standard_input();
bool is_utf8(const std::string& text);
inline bool is_blank(const std::string& line) { return line.find_first_not_of(" \t") == std::string::npos; }

/// Two files in which line i of one translates line i of the other.
struct FilePair {
  std::filesystem::path source, target;
};

/// Finds STEM.SOURCE and STEM.TARGET, each with or without .gz, for the first such stem that starts with
/// `prefix`. If there are only halves of pairs, it throws.
std::optional<FilePair> find_parallel_files(const std::filesystem::path& folder, const std::string& prefix,
                                            const std::string& source_language,
                                            const std::string& target_language);

struct ParallelText {
  std::vector<std::string> sources, targets;

  int64_t size() const { return std::ssize(sources); }
};

ParallelText load_parallel_text(const FilePair& files);

/// Moves every 20th pair, or fewer if that is over 1,000, out of `text`.
ParallelText hold_out(ParallelText& text);

}  // namespace mantissa::data
