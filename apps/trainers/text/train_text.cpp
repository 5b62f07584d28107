#include "trainers/text/train_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/terminal.h"
#include "trainers/text/text_source.h"
#include "trainers/training.h"

#include "mantissa/nn/skip_init.h"
#include "mantissa/train/saved_run.h"
#include "mantissa/train/translate.h"
#include "mantissa/train/translation.h"

namespace mantissa::apps {
namespace {

namespace fs = std::filesystem;

constexpr const char* translations_file = "translations.txt";
constexpr const char* references_file = "references.txt";

/// The tokeniser that came with the weights, or null.
std::unique_ptr<data::Tokenizer> earlier_tokenizer(const TrainFlags& flags, const StartingPoint& start) {
  std::unique_ptr<data::Tokenizer> tokenizer = data::load_tokenizer(start.files());
  if (tokenizer && flags.vocab_size && !start.is_resumed())
    throw InputError("--vocab-size cannot change the vocabulary that ", *flags.init, " has");
  if (!tokenizer && start.weights())
    print_line(concat("note: there is no tokeniser beside ", *flags.init,
                      ", so its embeddings will stand for other tokens"));
  return tokenizer;
}

/// Reads --model-config. A resumed run needs only its checkpoint, so there it ignores a file that is missing
/// or that only an earlier release accepted.
std::optional<models::BartConfig> read_model_config(const TrainFlags& flags, const StartingPoint& start) try {
  if (!flags.model_config) return {};
  NamedFile file{*flags.model_config, read_text_file(*flags.model_config, 1 << 20)};
  const models::BartConfig config = models::parse_bart_config(file.path, file.contents);
  models::GenerationConfig decoding =
      models::read_generation_config([&](const std::string&) { return file; });
  decoding.decoder_start_token_id = decoding.forced_eos_token_id = std::nullopt;
  decoding.eos_token_ids.clear();
  decoding = decoding.after_prompt(1);
  if (!decoding.unsupported_setting.empty() || to_json(decoding) != to_json(models::GenerationConfig()))
    print_line(concat("note: did not use the settings for generation in ", printable(file.path),
                      "; they belong in the run's ", models::generation_config_file));
  return config;
} catch (const InputError&) {
  if (!start.is_resumed()) throw;
  return {};
}

struct Translator {
  std::unique_ptr<models::Bart> model;
  std::unique_ptr<data::Tokenizer> tokenizer;
};

Translator make_translator(const TrainFlags& flags, const StartingPoint& start,
                           const data::ParallelText& text) {
  std::optional<models::BartConfig> earlier;
  if (const auto file = start.files()(train::config_file))
    earlier = models::parse_bart_config(file->path, file->contents);
  models::BartConfig config =
      read_model_config(flags, start).value_or(earlier.value_or(models::BartConfig()));
  config.dropout = flags.dropout.value_or(config.dropout);
  config.check();

  Translator translator{.tokenizer = earlier_tokenizer(flags, start)};
  if (translator.tokenizer) {
    // The user may have edited the run's generation_config.json.
    const bool has_own =
        start.is_resumed() && fs::exists(fs::path(flags.out.value_or("")) / models::generation_config_file);
    config.generation =
        models::read_generation_config(has_own ? files_in(flags.out.value_or("")) : start.files());
  } else {
    translator.tokenizer = data::train_tokenizer(text, flags.vocab_size.value_or(config.vocab_size));
  }
  // A published model's embedding table may have more rows than its tokeniser has tokens.
  config.vocab_size = earlier ? earlier->vocab_size : translator.tokenizer->size();
  if (const auto& weights = start.weights()) {
    nn::skip_init([&] { translator.model = std::make_unique<models::Bart>(config, *weights); });
    train::require_finite_weights(*translator.model, *weights);
  } else {
    translator.model = std::make_unique<models::Bart>(config);
  }
  train::check_can_translate(*translator.model, *translator.tokenizer);
  return translator;
}

/// What a resumed run must repeat.
train::Settings settings_for(const TrainFlags& flags, const StartingPoint& start, const TextSource& text,
                             models::BartConfig config) {
  // Neither of these affects a run that has begun, but the first release's checksum included the forced
  // token.
  config.init_std = 0;
  config.generation =
      start.is_resumed() ? models::read_generation_config(start.files()) : models::GenerationConfig();
  if (checksum({to_json(config)}) != start.setting("model_config")) config.generation = {};
  train::Settings settings{{"vocab_size", flags.vocab_size ? concat(*flags.vocab_size) : "default"},
                           {"dropout", concat(config.dropout)},
                           {"model_config", checksum({to_json(config)})}};
  settings.insert(text.settings.begin(), text.settings.end());
  return settings;
}

std::vector<std::string> describe_unusable_pairs(const data::TextLoader& train, const data::TextLoader& test,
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

void show_translations(const train::Translations& translations, const data::ParallelText& test,
                       const fs::path& folder) {
  constexpr int64_t samples = 3;
  for (int64_t i = 0; i < std::min(samples, test.size()); ++i) {
    print_line("\n" + aligned_table({{"source", printable(test.sources[i])},
                                     {"reference", printable(test.targets[i])},
                                     {"model", printable(translations.sentences[i])}}));
  }
  if (const auto note = translations.describe_unfinished()) print_line("\nnote: " + *note);
  print_line(concat("\nscore with: sacrebleu ", shell_word(folder / references_file), " -i ",
                    shell_word(folder / translations_file)));
}

}  // namespace

void with_text_job(const TrainFlags& flags, const JobUse& use) {
  if (flags.model != "bart")
    throw InputError("there is no text model named ", in_quotes(flags.model), "; this version has: bart");
  const Training training(flags, models::bart_hyperparameters, /*gains_from_cpu_bf16=*/true);
  const TextSource corpus = load_text_source(flags, training.start());
  const Translator translator = make_translator(flags, training.start(), corpus.train);
  models::Bart& model = *translator.model;
  const data::Tokenizer& tokenizer = *translator.tokenizer;

  data::TextLoaderOptions options{.batch_size = training.hyperparameters().batch_size,
                                  .shuffle = !flags.no_shuffle,
                                  .seed = static_cast<uint64_t>(flags.seed),
                                  .max_tokens = model.config().max_position_embeddings,
                                  .start_token = model.config().decoder_start_token_id,
                                  .device = training.device()};
  // Only 16 bits have fused attention, whose kernels take time to build for each new shape.
  if (training.device() == Device::cuda && is_16_bit(training.policy().dtype()))
    options.pad_to_multiple_of = 8;
  data::TextLoader train(corpus.train, tokenizer, options);
  options.keeps_all_pairs = options.shuffle = true;
  options.seed = 0;
  data::TextLoader test(corpus.test, tokenizer, options);
  std::vector<std::string> notes = describe_unusable_pairs(train, test, options.max_tokens);
  notes.insert(notes.begin(), corpus.notes.begin(), corpus.notes.end());
  train::TranslationOptions task_options{.grad_accum_steps = flags.grad_accum_steps};
  if (corpus.validation) task_options.validation.emplace(*corpus.validation, tokenizer, options);
  train::TranslationTask task(
      [&](const data::TextBatch& batch) {
        return model(batch.source, batch.source_mask, batch.decoder_inputs);
      },
      std::move(train), std::move(test), training.hyperparameters().label_smoothing, std::move(task_options));

  train::Files files = tokenizer.files();
  files[train::config_file] = to_json(model.config());
  files[models::generation_config_file] = to_json(model.config().generation);
  train::Translations translations;
  const auto translate = [&] {
    translations = train::translate(model, tokenizer, corpus.test.sources);
    return train::Files{{translations_file, join(translations.sentences, "\n") + "\n"},
                        {references_file, join(corpus.test.targets, "\n") + "\n"}};
  };
  const Job job{.model = model,
                .task = task,
                .training_samples = corpus.train.size(),
                .data_path = flags.train_files.empty() ? corpus.train.files.source.parent_path() : "",
                .data_description = concat(corpus.description, "; ", tokenizer.size(), " tokens"),
                .sample_name = "pairs",
                .settings = settings_for(flags, training.start(), corpus, model.config()),
                .files = files,
                .results = translate,
                // A stray SentencePiece model would be taken for this run's.
                .reserved_files = {translations_file, references_file, data::sentencepiece_file},
                .data_files = corpus.files,
                .notes = notes,
                .print_results = [&](const fs::path& folder, const train::Metrics&) {
                  show_translations(translations, corpus.test, folder);
                }};
  use(training, job);
}

void train_text(const TrainFlags& flags) { with_text_job(flags, &Training::run); }

}  // namespace mantissa::apps
