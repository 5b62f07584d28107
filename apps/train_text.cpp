#include "train_text.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>

#include "saved_run.h"
#include "terminal.h"
#include "training.h"
#include "translate.h"

#include "mantissa/core/file.h"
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
  std::optional<data::FilePair> train, test;
  if (!flags.test_files.empty()) test = {flags.test_files[0], flags.test_files[1]};
  if (flags.train_files.empty()) {
    const fs::path folder = data_folder(flags, "multi30k");
    download_if_asked(flags, data::download_multi30k, folder);
    const auto find = [&](const char* prefix) {
      return data::find_parallel_files(folder, prefix, flags.source_language, flags.target_language);
    };
    train = find("train");
    for (const char* prefix : {"test", "val", "dev"}) {
      if (!test) test = find(prefix);
    }
    if (!train) {
      throw InputError("found no train.", flags.source_language, " and train.", flags.target_language, " in ",
                       folder,
                       "; fetch Multi30k with --download, set --source-lang and --target-lang, or name two "
                       "files with --train");
    }
  } else {
    train = {flags.train_files[0], flags.train_files[1]};
  }

  Corpus corpus{data::load_parallel_text(*train)};
  corpus.test = test ? data::load_parallel_text(*test) : data::hold_out(corpus.train);
  corpus.description =
      concat(corpus.train.size(), " pairs from ", train->source, " to ", train->target.filename(), "; ",
             corpus.test.size(),
             test ? concat(" test pairs from ", test->source.filename()) : " more held out for testing");
  return corpus;
}

/// The model and its vocabulary. Initial weights bring those of the files that lie beside them.
Translator make_translator(const TrainFlags& flags, const data::ParallelText& text) {
  const std::optional<fs::path> weights = initial_weights(flags);
  const fs::path origin = weights.value_or("").parent_path();
  const bool is_described = weights && fs::exists(origin / config_file);
  models::BartConfig config;
  if (flags.model_config || is_described)
    config =
        models::load_bart_config(flags.model_config ? fs::path(*flags.model_config) : origin / config_file);
  config.dropout = flags.dropout.value_or(config.dropout);
  config.check();

  Translator translator;
  if (weights) translator.tokenizer = data::load_tokenizer(origin);
  if (translator.tokenizer && flags.vocab_size)
    throw InputError("--vocab-size cannot change the vocabulary that ", *weights, " has");
  if (flags.init && !translator.tokenizer)
    print_line(concat("note: there is no tokeniser beside ", *flags.init,
                      ", so its embeddings will stand for other tokens"));
  if (flags.resume && !translator.tokenizer) translator.tokenizer = data::load_tokenizer(*flags.out);
  if (!translator.tokenizer)
    translator.tokenizer = data::train_tokenizer(text, flags.vocab_size.value_or(config.vocab_size));
  if (!is_described) config.vocab_size = translator.tokenizer->size();
  if (is_described && flags.model_config)
    config.vocab_size = models::load_bart_config(origin / config_file).vocab_size;
  if (translator.tokenizer->file_name() == data::sentencepiece_file) config.forced_bos_token_id.reset();
  if (flags.init) config.init_std = 0;

  translator.model = std::make_unique<models::Bart>(config);
  if (weights) translator.model->load_weights(*weights);
  translator.check();
  return translator;
}

std::string checksum(const std::vector<std::string>& lines) {
  uLong sum = 0;
  for (const std::string& line : lines)
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(line.c_str()), line.size() + 1);
  return fmt::format("checksum {:08x}", sum);
}

/// What a resumed run must repeat.
train::Settings settings_for(const TrainFlags& flags, const data::ParallelText& text,
                             models::BartConfig config) {
  config.init_std = 0;  // It differs with --init, which a resumed run may leave out.
  return {{"source_text", concat(text.size(), " lines, ", checksum(text.sources))},
          {"target_text", checksum(text.targets)},
          {"vocab_size", flags.vocab_size ? concat(*flags.vocab_size) : "default"},
          {"dropout", concat(config.dropout)},
          {"model_config", checksum({to_json(config)})}};
}

void note_unusable_pairs(const data::TextLoader& train, const data::TextLoader& test, int64_t max_tokens) {
  if (train.empty_pairs() > 0)
    print_line(concat("note: left out ", train.empty_pairs(), " training pairs with an empty side"));
  if (train.long_pairs() > 0)
    print_line(
        concat("note: left out ", train.long_pairs(), " training pairs of over ", max_tokens, " tokens"));
  if (test.long_pairs() > 0)
    print_line(concat("note: cut ", test.long_pairs(), " test pairs to ", max_tokens, " tokens"));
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

void train_text(const TrainFlags& flags) {
  if (flags.model != "bart")
    throw InputError("there is no text model named ", in_quotes(flags.model), "; this version has: bart");
  const Training training(flags, models::bart_recipe, /*gains_from_cpu_bf16=*/true);
  const Corpus corpus = load_corpus(flags);
  const Translator translator = make_translator(flags, corpus.train);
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
  note_unusable_pairs(train, test, options.max_tokens);
  train::TranslationTask task(
      [&](const data::TextBatch& batch) {
        return model(batch.source, batch.source_mask, batch.decoder_inputs);
      },
      std::move(train), std::move(test), training.recipe().label_smoothing);

  const Job job{
      .model = model,
      .task = task,
      .data = concat(corpus.description, "; ", tokenizer.size(), " tokens"),
      .samples = "pairs",
      .settings = settings_for(flags, corpus.train, model.config()),
      .files = {{config_file, to_json(model.config())}, {tokenizer.file_name(), tokenizer.file_contents()}},
      .reserved_files = {translations_file, references_file, data::sentencepiece_file, data::byte_pair_file}};
  training.run(job, [&](const fs::path& folder, const train::Metrics&) {
    write_translations(translator, corpus.test, folder);
  });
}

}  // namespace mantissa::apps
