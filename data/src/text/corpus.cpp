#include <algorithm>
#include <set>
#include <unordered_set>

#include "held_out.h"
#include "sources/file_tree.h"

#include "mantissa/core/messages.h"
#include "mantissa/data/checksum.h"
#include "mantissa/data/text_data.h"

namespace mantissa::data {
namespace {

constexpr int64_t pairs_for_each_held_out = 20, most_held_out = 1000;
constexpr const char* digits = "0123456789";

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

/// What the numbered parts of one text share, as train-0 and train-00001-of-00004 do with train.
std::string without_numbers(std::string stem) {
  std::erase_if(stem, [](unsigned char letter) { return std::isalpha(letter) == 0 && letter < 0x80; });
  return stem;
}

/// Test sets that are named by year, as test2016 and test2017, are not parts of one.
bool is_first_numbered_part(const std::string& stem) {
  const size_t first = stem.find_first_of(digits);
  return first != std::string::npos && std::strtoull(&stem[first], nullptr, 10) <= 1;
}

struct PairFinder {
  const FileTree& tree;
  std::string source_ending, target_ending;

  /// The stems of the files in either language.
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

  std::optional<FilePair> pair_of(const fs::path& folder, const std::string& stem) const {
    const auto source = plain_or_gzipped(folder / (stem + source_ending));
    const auto target = plain_or_gzipped(folder / (stem + target_ending));
    return source && target ? std::optional(FilePair{*source, *target}) : std::nullopt;
  }

  /// The first stem that both languages have, and the other parts of its text in order.
  std::vector<std::string> choose(const fs::path& folder, const std::string& prefix, Split split) const {
    const std::set<std::string> all = stems(folder, prefix);
    std::vector<std::string> whole, parts;
    std::ranges::copy_if(all, std::back_inserter(whole),
                         [&](const auto& stem) { return pair_of(folder, stem).has_value(); });
    if (whole.empty()) return {all.begin(), all.end()};
    if (split == Split::by_position || (prefix != "train" && !is_first_numbered_part(whole[0])))
      return {whole[0]};
    std::ranges::copy_if(all, std::back_inserter(parts), [&](const auto& stem) {
      return without_numbers(stem) == without_numbers(whole[0]);
    });
    std::ranges::stable_sort(parts, {}, &std::string::size);
    for (const std::string& stem : whole) {
      if (prefix == "train" && whole[0] != prefix && std::ranges::count(parts, stem) == 0)
        throw InputError(folder, " has both ", whole[0], source_ending, " and ", stem, source_ending,
                         "; name one pair with ", OptionName::text_files,
                         ", or number them as train-1 and train-2 to join them");
    }
    return parts;
  }

  std::optional<ParallelText> read(const fs::path& folder, const std::string& prefix, Split split,
                                   Corpus& corpus) const {
    const std::vector<std::string> chosen = choose(folder, prefix, split);
    std::optional<ParallelText> text;
    for (const std::string& stem : chosen) {
      const std::optional<FilePair> files = pair_of(folder, stem);
      if (!files)
        throw InputError(folder, " has only one of ", stem, source_ending, " and ", stem, target_ending);
      ParallelText part = read_pair(tree, *files);
      if (!text) text = ParallelText{.files = *files};
      std::ranges::move(part.sources, std::back_inserter(text->sources));
      std::ranges::move(part.targets, std::back_inserter(text->targets));
      corpus.files.insert(corpus.files.end(), {files->source, files->target});
    }
    if (chosen.size() > 1) corpus.notes.push_back("joined " + join_some(chosen, 4));
    std::vector<std::string> unused;
    std::ranges::copy_if(stems(folder, prefix), std::back_inserter(unused), [&](const auto& stem) {
      return std::ranges::count(chosen, stem) == 0 && pair_of(folder, stem);
    });
    if (!unused.empty()) corpus.notes.push_back("did not use " + join_some(unused, 4));
    return text;
  }
};

std::vector<bool> held_out_pairs(const ParallelText& text, Split split) {
  if (split == Split::by_content) {
    std::vector<HashedSample> samples;
    // A blank source gets the hash that is never held out.
    for (const std::string& source : text.sources)
      samples.push_back({is_blank(source) ? UINT32_MAX : Checksum().add(source).value()});
    return held_out_by_content(samples, 1.0 / pairs_for_each_held_out, most_held_out);
  }
  const int64_t period =
      text.size() / std::clamp<int64_t>(text.size() / pairs_for_each_held_out, 1, most_held_out);
  std::vector<bool> is_held(text.size());
  for (int64_t end = period; end <= std::min(text.size(), period * most_held_out); end += period)
    is_held[end - 1] = true;
  return is_held;
}

ParallelText extract_pairs(ParallelText& text, const std::vector<bool>& is_held) {
  ParallelText kept{.files = text.files}, held = kept;
  for (int64_t i = 0; i < text.size(); ++i) {
    ParallelText& part = is_held[i] ? held : kept;
    part.sources.push_back(std::move(text.sources[i]));
    part.targets.push_back(std::move(text.targets[i]));
  }
  text = std::move(kept);
  return held;
}

}  // namespace

ParallelText load_parallel_text(const FilePair& files) { return read_pair({}, files); }

Corpus load_corpus(const fs::path& path, const std::string& source_language,
                   const std::string& target_language, Split split, bool reads_validation) {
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
      return load_corpus(*archive, source_language, target_language, split, reads_validation);
    throw InputError("found no train.", source_language, " and train.", target_language, " in ", path,
                     "; fetch Multi30k with ", OptionName::download, ", set ", OptionName::languages,
                     ", or name two files with ", OptionName::text_files);
  }
  Corpus corpus;
  corpus.train = *finder.read(found[0], "train", split, corpus);
  corpus.test = finder.read(found[0], "test", split, corpus);
  if (corpus.test && !reads_validation) return corpus;
  std::optional<ParallelText>& other = corpus.test ? corpus.validation : corpus.test;
  for (const char* prefix : {"val", "dev"}) {
    if (!other) other = finder.read(found[0], prefix, split, corpus);
  }
  return corpus;
}

ParallelText hold_out(ParallelText& text, Split split) {
  const std::vector<bool> is_held = held_out_pairs(text, split);
  if (const auto count = std::ranges::count(is_held, true); count == 0 || count == text.size())
    throw InputError(text.files.source,
                     " has too few sentences to both train and test on: every line is blank, or the same");
  return extract_pairs(text, is_held);
}

ParallelText hold_out_validation(ParallelText& text, double fraction) {
  std::vector<HashedSample> samples;
  for (const std::string& source : text.sources) samples.push_back({Checksum().add(source).value()});
  return extract_pairs(text, held_out_for_validation(std::move(samples), fraction));
}

std::optional<std::string> describe_seen_pairs(const ParallelText& train, const ParallelText& test,
                                               const SetNames& names) {
  std::unordered_multiset<std::string_view> unseen(test.sources.begin(), test.sources.end());
  for (const std::string& source : train.sources) {
    if (!is_blank(source)) unseen.erase(source);
  }
  const int64_t seen = test.size() - std::ssize(unseen);
  return seen > 0 ? std::optional(describe_seen_samples(seen, test.size(), "sentences", names))
                  : std::nullopt;
}

}  // namespace mantissa::data
