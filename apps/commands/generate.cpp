#include "commands/generate.h"

#include <iostream>

#include "commands/json_line.h"

#include "mantissa/core/random.h"
#include "mantissa/train/translate.h"

namespace mantissa::apps {
namespace {

/// Asking for a way to sample, or for beams, overrules the file's choice of the other.
models::GenerationConfig with_flags(models::GenerationConfig config, const GenerationFlags& flags) {
  const bool is_greedy = flags.temperature == 0;
  const bool samples = !is_greedy && (flags.temperature || flags.top_k || flags.top_p);
  config.do_sample = samples || (config.do_sample && !is_greedy && !flags.num_beams);
  config.num_beams = flags.num_beams.value_or(samples || is_greedy ? 1 : config.num_beams);
  config.temperature = flags.temperature.value_or(config.temperature);
  config.top_k = flags.top_k.value_or(config.top_k);
  config.top_p = flags.top_p.value_or(config.top_p);
  config.repetition_penalty = flags.repetition_penalty.value_or(config.repetition_penalty);
  if (flags.max_new_tokens) config.max_new_tokens = flags.max_new_tokens;
  return config;
}

void print_translations(models::Bart& model, const data::Tokenizer& tokenizer,
                        const std::vector<std::string>& sentences, bool as_json) {
  const train::Translations translations = train::translate(model, tokenizer, sentences);
  if (translations.truncated_sources > 0)
    std::cerr << "mantissa: cut " << translations.truncated_sources << " of the sentences to "
              << model.config().max_position_embeddings << " tokens\n";
  if (const auto note = translations.describe_unfinished()) std::cerr << "mantissa: " << *note << '\n';
  for (size_t i = 0; i < sentences.size(); ++i) {
    Json json{{"input", sentences[i]}, {"translation", translations.sentences[i]}};
    if (translations.is_unfinished[i]) json["cut"] = true;
    as_json ? print_json(json) : print_line(printable(translations.sentences[i], "\t"));
  }
}

data::Tokens encode_prompt(const data::Tokenizer& tokenizer, const std::string& prompt, int64_t positions) {
  if (!data::is_utf8(prompt)) throw InputError("the prompt ", in_quotes(prompt), " is not UTF-8");
  data::Tokens tokens = tokenizer.encode(prompt);
  if (const auto begin = tokenizer.special_tokens().begin; begin && tokens.empty()) tokens = {*begin};
  if (tokens.empty()) throw InputError("a prompt is empty, and this model has no token to begin a text with");
  if (std::ssize(tokens) > positions)
    std::cerr << "mantissa: the model reads only the last " << positions << " of a prompt's " << tokens.size()
              << " tokens\n";
  return tokens;
}

void print_continuations(models::LanguageModel& model, const data::Tokenizer& tokenizer,
                         const std::vector<std::string>& prompts, bool as_json) {
  // All are read first, so that a bad one leaves no half-printed answer.
  std::vector<data::Tokens> encoded;
  encoded.reserve(prompts.size());
  for (const std::string& prompt : prompts)
    model.check_can_continue(encoded.emplace_back(encode_prompt(tokenizer, prompt, model.max_positions())));
  const auto show = [&](const std::string& piece) {
    if (!as_json) print_text(printable(piece, "\t\n"));
    return piece;
  };
  for (size_t i = 0; i < prompts.size(); ++i) {
    show(prompts[i]);
    data::TextStream stream(tokenizer, encoded[i]);
    std::string text;
    const models::Generated generated =
        model.generate(encoded[i], [&](int64_t token) { text += show(stream.add(token)); });
    text += show(stream.finish());
    Json json{{"input", prompts[i]}, {"text", text}, {"tokens", generated.tokens}};
    if (generated.is_truncated) json["cut"] = true;
    as_json ? print_json(json) : print_line("");
  }
}

}  // namespace

void print_generated(const train::SavedRun& run, const std::vector<std::string>& inputs,
                     const GenerationFlags& flags, bool as_json) {
  const std::unique_ptr<data::Tokenizer> tokenizer = data::load_tokenizer(run.folder);
  if (!tokenizer)
    throw InputError(run.folder, " has neither ", data::sentencepiece_file, " nor ", data::byte_pair_file,
                     ", so text cannot be read");
  manual_seed(flags.seed);
  if (run.bart) {
    run.bart->set_generation(with_flags(run.bart->config().generation, flags));
    return print_translations(*run.bart, *tokenizer, inputs, as_json);
  }
  run.language_model->generation = with_flags(run.language_model->generation, flags);
  print_continuations(*run.language_model, *tokenizer, inputs, as_json);
}

}  // namespace mantissa::apps
