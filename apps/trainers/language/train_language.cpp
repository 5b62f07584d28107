#include "trainers/language/train_language.h"

#include <fmt/format.h>

#include "common/terminal.h"
#include "trainers/language/texts.h"

#include "mantissa/data/checksum.h"
#include "mantissa/models/gpt2.h"
#include "mantissa/models/llama.h"
#include "mantissa/nn/lora.h"
#include "mantissa/nn/state.h"
#include "mantissa/train/language_modeling.h"
#include "mantissa/train/saved_run.h"

namespace mantissa::apps {
namespace {

namespace fs = std::filesystem;

constexpr int64_t usual_context = 1024;

void check_language_flags(const TrainFlags& flags) {
  if (trainer_of(flags.model) != Program::gpt)
    throw InputError("there is no language model named ", in_quotes(flags.model),
                     "; this version has: gpt-char, gpt2, llama");
  if (flags.lora_rank && !flags.init) throw InputError("--lora-rank needs a model to adapt, as --init");
  if (!flags.lora_rank && (flags.lora_alpha || !flags.lora_layers.empty() || flags.merge_lora))
    throw InputError("--lora-alpha, --lora-layers and --merge-lora need --lora-rank");
  if (flags.epoch_steps && flags.no_shuffle)
    throw InputError("--no-shuffle makes an epoch one pass over the text, and so excludes --epoch-steps");
}

models::Hyperparameters recipe_for(const TrainFlags& flags) {
  models::Hyperparameters recipe = models::pretraining_hyperparameters;
  if (flags.init) {
    recipe.batch_size = 2;
    recipe.lr = flags.lora_rank ? 2e-4 : 5e-5;
  }
  return recipe;
}

std::string built_in_config(const std::string& model) {
  if (model == "llama") return to_json(models::small_llama_config);
  return to_json(model == "gpt2" ? models::Gpt2Config() : models::gpt_char_config);
}

NamedFile choose_config(const TrainFlags& flags, const StartingPoint& start) {
  if (start.may_read(flags.model_config))
    return {flags.model_config.value(), read_text_file(flags.model_config.value(), max_config_bytes)};
  return start.files()(train::config_file).value_or(NamedFile{flags.model, built_in_config(flags.model)});
}

std::unique_ptr<models::LanguageModel> make_model(const TrainFlags& flags, const StartingPoint& start,
                                                  const data::Tokenizer& tokenizer) {
  const NamedFile config = choose_config(flags, start);
  if (const auto type = train::known_model_type(config.contents);
      type && (type == "llama") != (flags.model == "llama"))
    throw InputError("the model is ", flags.model, ", but ", config.path, " is for a ", *type);
  const auto files = [&](const std::string& name) {
    return name == train::config_file ? config : start.files()(name);
  };
  models::LanguageModelOverrides overrides{.dropout = flags.dropout};
  if (!flags.init) {
    const data::SpecialTokens special = tokenizer.special_tokens();
    overrides.vocab_size = tokenizer.size();
    overrides.tokens = {.bos = special.begin,
                        .eos = special.end ? std::vector{*special.end} : data::Tokens()};
    if (!flags.model_config) overrides.max_positions = flags.context;
  }
  if (!start.weights()) return models::make_language_model(files, overrides);
  auto model = models::load_language_model(files, *start.weights(), overrides);
  train::require_finite_weights(*model, *start.weights());
  // A published tokeniser may have a few tokens that its model never meets.
  if (flags.tokenizer && tokenizer.size() > model->vocab_size())
    throw InputError("the tokeniser has ", tokenizer.size(), " tokens, but the model only ",
                     model->vocab_size());
  return model;
}

train::LanguageModelingTask make_task(const TrainFlags& flags, const Training& training, const Texts& texts,
                                      models::LanguageModel& model, int64_t context) {
  const auto windows = [&](const data::TokenText& text, const char* use, bool is_random) {
    const int64_t steps = flags.epoch_steps.value_or(models::pretraining_steps);
    data::WindowLoaderOptions options{
        .batch_size = training.hyperparameters().batch_size,
        .context = is_random ? context : std::clamp<int64_t>(text.size() - 1, 1, context),
        .order = is_random ? data::WindowOrder::random : data::WindowOrder::sequential,
        .seed = static_cast<uint64_t>(flags.seed),
        .device = training.device()};
    if (is_random && (flags.epoch_steps || !flags.init))
      options.batches_per_epoch = steps * flags.grad_accum_steps;
    try {
      return data::WindowLoader(text, options);
    } catch (const InputError& error) {
      throw InputError("cannot ", use, ": ", error.what(),
                       is_random ? "; give more text, or a smaller --context" : "");
    }
  };
  data::WindowLoader train = flags.only_measures() ? windows(texts.test, "test", false)
                                                   : windows(texts.train.value(), "train", !flags.no_shuffle);
  train::LanguageModelingOptions options{.label_smoothing = training.hyperparameters().label_smoothing,
                                         .grad_accum_steps = flags.grad_accum_steps};
  if (texts.validation) options.validation = windows(*texts.validation, "validate", false);
  return {[&model](const data::TokenBatch& batch, const LinearCrossEntropyOptions& loss_options) {
            return model.loss(batch.inputs, batch.targets, loss_options);
          },
          std::move(train), windows(texts.test, "test", false), std::move(options)};
}

/// As Hugging Face and PEFT save them.
std::map<std::string, TensorMap> weights_to_save(const TrainFlags& flags,
                                                 const models::LanguageModel& model) {
  // A measurement copies its model only into a folder that was asked for, and never once for each precision.
  if (flags.only_measures() && (!flags.out || flags.takes_any_model())) return {};
  TensorMap weights = model.published_weights();
  if (!flags.lora_rank || flags.merge_lora)
    return {{train::model_file, nn::merge_lora(model, std::move(weights))}};
  const TensorMap adapters = nn::extract_adapters(weights);
  return {{train::model_file, weights}, {nn::adapter_weights_file, adapters}};
}

/// The folder that PEFT should load under the adapters, or "" if only the run's own has those weights.
std::string base_model_of(const StartingPoint& start) {
  const fs::path weights = fs::absolute(start.weights().value()), folder = weights.parent_path();
  return weights == nn::weight_files(folder)[0] && !is_taken(folder / nn::adapter_config_file) ? folder : "";
}

std::vector<std::string> notes_for(const TrainFlags& flags, const Training& training,
                                   const models::LanguageModel& model) {
  std::vector<std::string> notes;
  const amp::Policy& policy = training.policy();
  if (policy.recipe() != nullptr &&
      amp::ResolvedPolicy(policy, model).has_rule_for(model.scope().children().back()))
    notes.emplace_back(
        "the embeddings and the head stay in 16 bits or more, outside the recipe; --round-head rounds the "
        "head too");
  if (flags.tokenizer && training.start().weights() && training.start().files()(data::byte_pair_file))
    notes.emplace_back("--tokenizer replaces the model's own, so its embeddings may stand for other tokens");
  return notes;
}

}  // namespace

void with_language_job(const TrainFlags& flags, const JobUse& use) {
  check_language_flags(flags);
  // A perplexity is that of fp32 unless another precision is asked for.
  const Training training(flags, recipe_for(flags), /*gains_from_cpu_bf16=*/!flags.only_measures());
  const TextFiles text_files = find_texts(flags, training.start());
  const auto tokenizer = choose_tokenizer(flags, training.start(), text_files);
  const auto model = make_model(flags, training.start(), *tokenizer);
  const int64_t context = flags.context.value_or(std::min(model->max_positions(), usual_context));
  if (context > model->max_positions())
    throw InputError("--context ", context, " is more than the model's ", model->max_positions(),
                     " positions");

  train::Files files = tokenizer->files();
  files[train::config_file] = model->config_json();
  // A model's own may have settings that only Hugging Face follows.
  const std::optional<NamedFile> generation = training.start().files()(models::generation_config_file);
  files[models::generation_config_file] = generation ? generation->contents : to_json(model->generation);
  train::Settings settings{{"context", concat(context)},
                           {"model_config", data::Checksum().add(model->config_json()).text()}};
  if (flags.lora_rank) {
    const nn::LoraOptions options{*flags.lora_rank, flags.lora_alpha, flags.lora_layers};
    const StartingPoint& start = training.start();
    std::string config = nn::add_lora(*model, options, start.weights() ? base_model_of(start) : "");
    if (const auto earlier = start.files()(nn::adapter_config_file); earlier && start.is_resumed())
      config = earlier->contents;
    if (!flags.merge_lora) files[nn::adapter_config_file] = config;
    settings["lora"] = concat("rank ", options.rank, options.alpha ? concat(", alpha ", *options.alpha) : "",
                              flags.merge_lora ? ", merged" : "");
  }

  const Texts texts = tokenize_texts(flags, text_files, *tokenizer);
  train::LanguageModelingTask task = make_task(flags, training, texts, *model, context);
  settings.insert(texts.settings.begin(), texts.settings.end());
  settings["epoch_steps"] = concat(task.batches_per_epoch());
  const auto print_results = [&](const fs::path& folder, const train::Metrics& metrics) {
    if (flags.only_measures())
      return print_line(fmt::format("test loss {:.5f}, perplexity {:.6g}", metrics.at("test_loss"),
                                    metrics.at("test_perplexity")));
    print_line(concat("write with: mantissa predict ", shell_word(folder), " --temperature 0.8 PROMPT"));
  };
  const Job job{
      .model = *model,
      .task = task,
      .training_samples = texts.train ? texts.train->size() : 0,
      .data_path = text_files.train.value_or(""),
      .data_description =
          concat(texts.description, "; vocabulary ", tokenizer->size(), ", context ", context),
      .sample_name = "tokens",
      .settings = settings,
      .files = files,
      .weights = [&] { return weights_to_save(flags, *model); },
      // A stray one of these would be taken for this run's.
      .reserved_files = {nn::adapter_config_file, nn::adapter_weights_file, data::sentencepiece_file},
      .data_files = text_files.all(),
      .notes = notes_for(flags, training, *model),
      .print_results = print_results};
  use(training, job);
}

void train_language(const TrainFlags& flags) { with_language_job(flags, &Training::run); }

}  // namespace mantissa::apps
