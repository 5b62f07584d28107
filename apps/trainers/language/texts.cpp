#include "trainers/language/texts.h"

#include "common/terminal.h"
#include "trainers/data_folder.h"
#include "trainers/flags/validation.h"

#include "mantissa/data/checksum.h"

namespace mantissa::apps {
namespace {

namespace fs = std::filesystem;

/// As in nanoGPT.
constexpr double test_share = 0.1;

fs::path find_training_text(const TrainFlags& flags) {
  fs::path given = data_folder(flags, "tinyshakespeare");
  std::error_code ignored;
  if (flags.data && !flags.download && !fs::is_directory(given, ignored)) return given;
  download_if_asked(flags, given);
  fs::path file = fs::is_regular_file(given, ignored) ? given : given / "input.txt";
  if (!is_taken(file))
    throw InputError("there is no ", file,
                     "; name a text file with --data, or fetch Tiny Shakespeare with --download");
  return file;
}

std::string fingerprint(const data::Tokenizer& tokenizer) {
  data::Checksum sum;
  for (const auto& [name, contents] : tokenizer.files()) sum.add(contents);
  return sum.text();
}

data::TokenText tokens_of(const fs::path& file, const data::Tokenizer& tokenizer) {
  static std::map<std::pair<fs::path, std::string>, data::TokenText> known;
  const std::pair key{file, fingerprint(tokenizer)};
  if (!known.contains(key)) known.emplace(key, data::tokenize_file(file, tokenizer));
  return known.at(key);
}

/// Cuts `share` off the end of `text`.
data::TokenText hold_out(data::TokenText& text, double share) {
  const int64_t size = text.size(), kept = static_cast<int64_t>((1 - share) * static_cast<double>(size));
  return std::exchange(text, text.slice(0, kept)).slice(kept, size);
}

}  // namespace

std::vector<fs::path> TextFiles::all() const {
  std::vector<fs::path> files;
  for (const std::optional<fs::path>& file : {train, validation, test}) {
    if (file) files.push_back(*file);
  }
  return files;
}

TextFiles find_texts(const TrainFlags& flags, const StartingPoint& start) {
  validation_options(flags, start);
  TextFiles files{.validation = flags.val_text, .test = flags.test_text};
  if (!flags.only_measures() || !files.test || flags.data || flags.val_fraction > 0)
    files.train = find_training_text(flags);
  return files;
}

std::shared_ptr<const data::Tokenizer> choose_tokenizer(const TrainFlags& flags, const StartingPoint& start,
                                                        const TextFiles& files) {
  if (start.may_read(flags.tokenizer)) {
    const fs::path given = flags.tokenizer.value(),
                   folder = given.filename() == data::byte_pair_file ? given.parent_path() : given;
    if (auto tokenizer = data::load_tokenizer(folder)) return tokenizer;
    throw InputError("--tokenizer needs a folder with a ", data::byte_pair_file, ", but ", folder,
                     " has none");
  }
  if (auto tokenizer = data::load_tokenizer(start.files())) return tokenizer;
  if (start.weights())
    throw InputError("there is no ", data::byte_pair_file, " beside ", *start.weights(),
                     "; name a folder that has one with --tokenizer");
  static std::map<std::vector<fs::path>, std::shared_ptr<const data::Tokenizer>> known;
  std::shared_ptr<const data::Tokenizer>& characters = known[files.all()];
  if (!characters) characters = data::character_tokenizer(files.all());
  return characters;
}

Texts tokenize_texts(const TrainFlags& flags, const TextFiles& files, const data::Tokenizer& tokenizer) {
  std::optional<data::TokenText> train, validation;
  if (files.train) train = tokens_of(*files.train, tokenizer);
  data::TokenText test = files.test ? tokens_of(*files.test, tokenizer) : hold_out(train.value(), test_share);
  test = test.slice(0, std::min(test.size(), flags.test_tokens.value_or(test.size())));
  if (files.validation) validation = tokens_of(*files.validation, tokenizer);
  if (flags.val_fraction > 0) validation = hold_out(train.value(), flags.val_fraction);

  Texts texts{train, validation, test};
  std::vector<std::string> parts;
  const auto describe = [&](const std::optional<data::TokenText>& text, const char* use,
                            const char* setting) {
    if (!text) return;
    parts.push_back(concat(text->size(), " ", use));
    texts.settings[setting] = concat(text->size(), " tokens, ", text->checksum());
  };
  describe(train, "training", "data");
  describe(validation, "validation", validation_setting);
  describe(test, "test", "test_data");
  texts.description = concat(printable(files.all().front()), ": ", join(parts), " tokens");
  return texts;
}

}  // namespace mantissa::apps
