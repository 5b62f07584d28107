#include "trainers/text/text_source.h"

#include "trainers/data_folder.h"
#include "trainers/flags/validation.h"

#include "mantissa/data/checksum.h"

namespace mantissa::apps {
namespace {

data::Corpus read_corpus(const TrainFlags& flags, data::Split split, bool reads_validation) {
  if (!flags.train_files.empty())
    return {data::load_parallel_text({flags.train_files[0], flags.train_files[1]})};
  // The default language differs from the one that was given, except when resuming a run of the first
  // release.
  const bool is_reversed =
      split == data::Split::by_content && (flags.source_language == "en" || flags.target_language == "de");
  const std::filesystem::path folder = data_folder(flags, "multi30k");
  download_if_asked(flags, folder);
  return data::load_corpus(folder, flags.source_language.value_or(is_reversed ? "en" : "de"),
                           flags.target_language.value_or(is_reversed ? "de" : "en"), split,
                           reads_validation);
}

std::string fingerprint(const data::ParallelText& text) {
  return concat(text.size(), " lines, ", checksum(text.sources));
}

std::string fingerprint_of_both_sides(const data::ParallelText& text) {
  return concat(text.size(), " lines, ", checksum({checksum(text.sources), checksum(text.targets)}));
}

/// After the test pairs have been held out, and the training text's fingerprint taken.
void add_validation_set(TextSource& text, const TrainFlags& flags, std::optional<data::ParallelText> own) {
  text.validation = std::move(own);
  if (!flags.val_files.empty())
    text.validation = data::load_parallel_text({flags.val_files[0], flags.val_files[1]});
  if (flags.val_fraction > 0) text.validation = data::hold_out_validation(text.train, flags.val_fraction);
  if (!text.validation) return;
  text.settings[validation_setting] = fingerprint_of_both_sides(*text.validation);
  for (const auto& note :
       {data::describe_seen_pairs(text.train, *text.validation, {.measured = "validation"}),
        data::describe_seen_pairs(*text.validation, text.test, {.other = "validation"})}) {
    if (note) text.notes.push_back(*note);
  }
}

/// Whether --init's run used this text. If so, its weights were trained on most of what another split would
/// hold out.
bool is_earlier_runs_text(const StartingPoint& start, const data::ParallelText& text) {
  const std::string earlier = start.setting("source_text");
  if (earlier.empty()) return false;
  data::ParallelText kept = text;
  data::hold_out(kept, start.split());
  return fingerprint(kept) == earlier;
}

}  // namespace

std::string checksum(const std::vector<std::string>& lines) {
  return "checksum " + data::Checksum().add(lines).text();
}

TextSource load_text_source(const TrainFlags& flags, const StartingPoint& start) {
  data::Split split = start.is_resumed() ? start.split() : data::Split::by_content;
  data::Corpus found = read_corpus(flags, split, validation_options(flags, start).uses_own());
  if (!flags.test_files.empty())
    found.test = data::load_parallel_text({flags.test_files[0], flags.test_files[1]});
  const std::string test_origin = found.test
                                      ? concat(" test pairs from ", found.test->files.source.filename())
                                      : " more held out for testing";

  TextSource text{.train = std::move(found.train), .notes = found.notes, .files = found.files};
  HeldOut held_out =
      text.train.size() < data::most_pairs_with_uncapped_hold_out ? HeldOut::full_fraction : HeldOut::capped;
  if (found.test) {
    held_out = HeldOut::none;
  } else if (start.weights() && is_earlier_runs_text(start, text.train)) {
    split = start.split();
    if (split == data::Split::by_position || held_out == HeldOut::capped)
      held_out = HeldOut::same_as_earlier_run;
  }
  text.test = found.test ? std::move(*found.test) : data::hold_out(text.train, split);
  text.settings = {{"source_text", fingerprint(text.train)},
                   {"target_text", checksum(text.train.targets)},
                   {"test_text", fingerprint_of_both_sides(text.test)},
                   {split_setting, split_name(split)}};
  add_validation_set(text, flags, std::move(found.validation));
  if (const auto note = data::describe_seen_pairs(text.train, text.test)) text.notes.push_back(*note);
  text.description = concat(text.train.size(), " pairs from ", text.train.files.source, " to ",
                            text.train.files.target.filename(), "; ",
                            text.validation ? concat(text.validation->size(), " validation pairs; ") : "",
                            text.test.size(), test_origin);
  if (const auto note = start.check_test_leakage(text.settings, held_out, /*may_share_data=*/true))
    text.notes.push_back(*note);
  return text;
}

}  // namespace mantissa::apps
