#include "text_source.h"

#include "training.h"

#include "mantissa/data/checksum.h"

namespace mantissa::apps {
namespace {

data::Corpus read_corpus(const TrainFlags& flags, data::Split split) {
  if (!flags.train_files.empty())
    return {data::load_parallel_text({flags.train_files[0], flags.train_files[1]})};
  // A default never repeats the language that was given, but for a run of the first release that began so.
  const bool is_reversed =
      split == data::Split::by_content && (flags.source_language == "en" || flags.target_language == "de");
  const std::filesystem::path folder = data_folder(flags, "multi30k");
  download_if_asked(flags, folder);
  return data::load_corpus(folder, flags.source_language.value_or(is_reversed ? "en" : "de"),
                           flags.target_language.value_or(is_reversed ? "de" : "en"), split);
}

std::string fingerprint(const data::ParallelText& text) {
  return concat(text.size(), " lines, ", checksum(text.sources));
}

/// That of --init if this is its text, as its weights were trained on most of what another split would hold
/// out.
data::Split split_for(const StartingPoint& start, data::ParallelText text, std::vector<std::string>& notes) {
  data::hold_out(text, data::Split::by_position);
  if (fingerprint(text) == start.setting("source_text")) return data::Split::by_position;
  notes.push_back(start.describe_other_split());
  return data::Split::by_content;
}

}  // namespace

std::string checksum(const std::vector<std::string>& lines) {
  return "checksum " + data::Checksum().add(lines).text();
}

TextSource load_text_source(const TrainFlags& flags, const StartingPoint& start) {
  data::Split split = start.is_resumed() ? start.split() : data::Split::by_content;
  data::Corpus found = read_corpus(flags, split);
  if (!flags.test_files.empty())
    found.test = data::load_parallel_text({flags.test_files[0], flags.test_files[1]});
  const std::string test_origin = found.test
                                      ? concat(" test pairs from ", found.test->files.source.filename())
                                      : " more held out for testing";

  TextSource text{.train = std::move(found.train), .notes = found.notes, .files = found.files};
  if (!found.test && split != start.split()) split = split_for(start, text.train, text.notes);
  text.test = found.test ? std::move(*found.test) : data::hold_out(text.train, split);
  if (const auto note = data::describe_seen_pairs(text.train, text.test)) text.notes.push_back(*note);
  text.description = concat(text.train.size(), " pairs from ", text.train.files.source, " to ",
                            text.train.files.target.filename(), "; ", text.test.size(), test_origin);
  text.settings = {
      {"source_text", fingerprint(text.train)},
      {"target_text", checksum(text.train.targets)},
      {"test_text", concat(text.test.size(), " lines, ",
                           checksum({checksum(text.test.sources), checksum(text.test.targets)}))},
      {split_setting, name_of(split)}};
  return text;
}

}  // namespace mantissa::apps
