#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "mantissa/data/limits.h"
#include "mantissa/data/split.h"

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
  FilePair files = {};  ///< Where it came from: the first pair, if it is in several.

  int64_t size() const { return std::ssize(sources); }
};

ParallelText load_parallel_text(const FilePair& files);

struct Corpus {
  ParallelText train;
  std::optional<ParallelText> test;
  std::vector<std::filesystem::path> files;  ///< All that were read.
  std::vector<std::string> notes;            ///< What was left out, for the user to read.
  std::optional<ParallelText> validation = {};
};

/// `path` is a folder, a folder above it, or an archive of either. A pair is STEM.SOURCE and STEM.TARGET,
/// gzipped or not. A stem that starts with train is trained on, and one with test, or else val or dev, tested
/// on. Beside a test pair, one with val or dev is the validation set, unless `reads_validation` is false.
/// Numbered parts, such as train-0 and train-1, are joined.
Corpus load_corpus(const std::filesystem::path& path, const std::string& source_language,
                   const std::string& target_language, Split split = Split::by_content,
                   bool reads_validation = true);

/// With fewer pairs than this, hold_out() almost certainly stays under its cap.
inline constexpr int64_t most_pairs_with_uncapped_hold_out = 18'000;
/// Moves about one pair in 20 out of `text`, with at most 1,000 different sources. Pairs with
/// one source stay together.
ParallelText hold_out(ParallelText& text, Split split = Split::by_content);
/// Moves about `fraction` of the pairs out of `text`, by a hash of their sources.
ParallelText hold_out_validation(ParallelText& text, double fraction);
/// A note on the pairs of `test` whose sources are also in `train`, if there are any.
std::optional<std::string> describe_seen_pairs(const ParallelText& train, const ParallelText& test,
                                               const SetNames& names = {});

}  // namespace mantissa::data
