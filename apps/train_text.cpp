#include "train_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "saved_run.h"
#include "terminal.h"
#include "training.h"
#include "translate.h"

#include "mantissa/core/file.h"
#include "mantissa/data/checksum.h"
#include "mantissa/train/translation.h"

namespace mantissa::apps {
namespace {

namespace fs = std::filesystem;

constexpr const char* translations_file = "translations.txt";
constexpr const char* references_file = "references.txt";

struct Corpus {
  data::ParallelText train, test;
  std::string description;
};

Corpus load_corpus(const TrainFlags& flags) {
  data::Corpus found;
  if (flags.train_files.empty()) {
    const fs::path folder = data_folder(flags, "multi30k");
    download_if_asked(flags, folder);
    found = data::load_corpus(folder, flags.source_language, flags.target_language);
  } else {
    found.train = data::load_parallel_text({flags.train_files[0], flags.train_files[1]});
  }
  if (!flags.test_files.empty())
    found.test = data::load_parallel_text({flags.test_files[0], flags.test_files[1]});

  const std::string test_origin = found.test
                                      ? concat(" test pairs from ", found.test->files.source.filename())
                                      : " more held out for testing";
  Corpus corpus{std::move(found.train)};
  corpus.test = found.test ? std::move(*found.test) : data::hold_out(corpus.train);
  corpus.description = concat(corpus.train.size(), " pairs from ", corpus.train.files.source, " to ",
                              corpus.train.files.target.filename(), "; ", corpus.test.size(), test_origin);
  return corpus;
}

/// That which came with the weights, if any did.
std::unique_ptr<data::Tokenizer> earlier_tokenizer(const TrainFlags& flags, const StartingPoint& start) {
  for (const char* name : {data::sentencepiece_file, data::byte_pair_file}) {
    const auto file = start.file(name);
    if (file && flags.vocab_size && !start.is_resumed())
      throw InputError("--vocab-size cannot change the vocabulary that ", *flags.init, " has");
    if (file) return data::parse_tokenizer(file->path, file->contents);
  }
  if (!start.weights()) return nullptr;
  // This names the file that is missing from a published model's folder.
  data::load_tokenizer(start.weights()->parent_path());
  print_line(concat("note: there is no tokeniser beside ", *flags.init,
                    ", so its embeddings will stand for other tokens"));
  return nullptr;
}

Translator make_translator(const TrainFlags& flags, const StartingPoint& start,
                           const data::ParallelText& text) {
  std::optional<models::BartConfig> earlier;
  if (const auto file = start.file(config_file))
    earlier = models::parse_bart_config(file->path, file->contents);
  // A resumed run needs no file but its checkpoint, so one that has since gone is no fault.
  const bool is_configured = flags.model_config && (!start.is_resumed() || fs::exists(*flags.model_config));
  models::BartConfig config =
      is_configured ? models::load_bart_config(*flags.model_config) : earlier.value_or(models::BartConfig());
  config.dropout = flags.dropout.value_or(config.dropout);
  config.check();

  Translator translator{.tokenizer = earlier_tokenizer(flags, start)};
  if (!translator.tokenizer)
    translator.tokenizer = data::train_tokenizer(text, flags.vocab_size.value_or(config.vocab_size));
  // A published table may have more rows than its tokeniser has tokens.
  config.vocab_size = earlier ? earlier->vocab_size : translator.tokenizer->size();
  if (translator.tokenizer->file_name() == data::sentencepiece_file) config.forced_bos_token_id.reset();
  if (flags.init) config.init_std = 0;

  translator.model = std::make_unique<models::Bart>(config);
  if (start.weights()) translator.model->load_weights(*start.weights());
  translator.check();
  return translator;
}

std::string checksum(const std::vector<std::string>& lines) {
  return "checksum " + data::Checksum().add(lines).text();
}

/// What a resumed run must repeat.
train::Settings settings_for(const TrainFlags& flags, const Corpus& corpus, models::BartConfig config) {
  const data::ParallelText& text = corpus.train;
  config.init_std = 0;  // It differs with --init, which a resumed run may leave out.
  return {{"source_text", concat(text.size(), " lines, ", checksum(text.sources))},
          {"target_text", checksum(text.targets)},
          {"test_text", concat(corpus.test.size(), " lines, ",
                               checksum({checksum(corpus.test.sources), checksum(corpus.test.targets)}))},
          {"vocab_size", flags.vocab_size ? concat(*flags.vocab_size) : "default"},
          {"dropout", concat(config.dropout)},
          {"model_config", checksum({to_json(config)})}};
}

std::vector<std::string> unusable_pairs(const data::TextLoader& train, const data::TextLoader& test,
                                        int64_t max_tokens) {
  std::vector<std::string> notes;
  if (train.empty_pairs() > 0)
    notes.push_back(concat("left out ", train.empty_pairs(), " training pairs with an empty side"));
  if (train.long_pairs() > 0)
    notes.push_back(
        concat("left out ", train.long_pairs(), " training pairs of over ", max_tokens, " tokens"));
  if (test.long_pairs() > 0)
    notes.push_back(concat("cut ", test.long_pairs(), " test pairs to ", max_tokens, " tokens"));
  return notes;
}

void write_translations(const Translator& translator, const data::ParallelText& test,
                        const fs::path& folder) {
  constexpr int64_t samples = 3;
  const std::vector<std::string> translations = translator.translate(test.sources).sentences;
  write_text_file(folder / translations_file, join(translations, "\n") + "\n");
  write_text_file(folder / references_file, join(test.targets, "\n") + "\n");
  for (int64_t i = 0; i < std::min(samples, test.size()); ++i) {
    print_line("\n" + aligned_table({{"source", printable(test.sources[i])},
                                     {"reference", printable(test.targets[i])},
                                     {"model", printable(translations[i])}}));
  }
  print_line(concat("\nscore with: sacrebleu ", shell_word(folder / references_file), " -i ",
                    shell_word(folder / translations_file)));
}

}  // namespace

void with_text_job(const TrainFlags& flags, const JobUse& use) {
  if (flags.model != "bart")
    throw InputError("there is no text model named ", in_quotes(flags.model), "; this version has: bart");
  const Training training(flags, models::bart_recipe, /*gains_from_cpu_bf16=*/true);
  const Corpus corpus = load_corpus(flags);
  const Translator translator = make_translator(flags, training.start(), corpus.train);
  models::Bart& model = *translator.model;
  const data::Tokenizer& tokenizer = *translator.tokenizer;

  data::TextLoaderOptions options{.batch_size = training.recipe().batch_size,
                                  .shuffle = !flags.no_shuffle,
                                  .seed = static_cast<uint64_t>(flags.seed),
                                  .max_tokens = model.config().max_position_embeddings,
                                  .start_token = model.config().decoder_start_token_id,
                                  .device = training.device()};
  data::TextLoader train(corpus.train, tokenizer, options);
  options.keeps_all = options.shuffle = true;
  options.seed = 0;
  data::TextLoader test(corpus.test, tokenizer, options);
  const std::vector<std::string> notes = unusable_pairs(train, test, options.max_tokens);
  train::TranslationTask task(
      [&](const data::TextBatch& batch) {
        return model(batch.source, batch.source_mask, batch.decoder_inputs);
      },
      std::move(train), std::move(test), training.recipe().label_smoothing);

  const Job job{
      .model = model,
      .task = task,
      .training_samples = corpus.train.size(),
      .data_path = flags.train_files.empty() ? corpus.train.files.source.parent_path() : "",
      .data = concat(corpus.description, "; ", tokenizer.size(), " tokens"),
      .samples = "pairs",
      .settings = settings_for(flags, corpus, model.config()),
      .files = {{config_file, to_json(model.config())}, {tokenizer.file_name(), tokenizer.file_contents()}},
      .reserved_files = {translations_file, references_file, data::sentencepiece_file, data::byte_pair_file},
      .notes = notes,
      .finish = [&](const fs::path& folder, const train::Metrics&) {
        write_translations(translator, corpus.test, folder);
      }};
  use(training, job);
}

void train_text(const TrainFlags& flags) { with_text_job(flags, &Training::run); }

}  // namespace mantissa::apps
