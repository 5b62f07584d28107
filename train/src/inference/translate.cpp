#include "mantissa/train/translate.h"

#include <algorithm>

#include "mantissa/autograd/functions/comparison.h"
#include "mantissa/data/text_loader.h"
#include "mantissa/train/interruption.h"

namespace mantissa::train {

std::optional<std::string> Translations::describe_unfinished() const {
  std::vector<std::string> lines;
  for (size_t i = 0; i < is_unfinished.size(); ++i) {
    if (is_unfinished[i]) lines.push_back(concat(i + 1));
  }
  if (lines.empty()) return {};
  return concat(lines.size(), " of the translations met the length limit and were cut (", join_some(lines, 5),
                "); max_new_tokens in ", models::generation_config_file,
                " sets the limit, up to the model's positions");
}

void check_can_translate(const models::Bart& model, const data::Tokenizer& tokenizer) {
  const models::BartConfig& config = model.config();
  config.generation.check(config.vocab_size);
  // A model may have no embedding for a special token. bart-large-cnn has none for <mask>.
  for (int64_t token = config.vocab_size; token < tokenizer.size(); ++token) {
    if (!tokenizer.spelling(token).is_special)
      throw InputError("the tokeniser has ", tokenizer.size(), " tokens, but the model only ",
                       config.vocab_size);
  }
  const data::SpecialTokens special = tokenizer.special_tokens();
  const data::Tokens of_no_text = tokenizer.encode("");
  if (!special.padding || of_no_text.empty() || of_no_text.back() != special.end)
    throw InputError("BART needs a tokeniser that has a pad_token, and ends each text with its eos_token");
  if (config.pad_token_id != *special.padding || config.eos_token_id != of_no_text.back())
    throw InputError("the model's pad_token_id and eos_token_id must be the tokeniser's, ", *special.padding,
                     " and ", of_no_text.back());
}

Translations translate(models::Bart& model, const data::Tokenizer& tokenizer,
                       const std::vector<std::string>& sources) {
  check_can_translate(model, tokenizer);
  const models::GenerationConfig& generation = model.config().generation;
  const int64_t padding = model.config().pad_token_id;
  const size_t tokens_in_a_batch = 2048 / generation.num_beams;
  Translations result{.sentences = std::vector<std::string>(sources.size()),
                      .is_unfinished = std::vector<bool>(sources.size())};
  std::vector<data::Tokens> encoded(sources.size());
  std::vector<size_t> waiting;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!data::is_utf8(sources[i])) throw InputError("sentence ", i + 1, " is not UTF-8");
    if (data::is_blank(sources[i])) continue;
    encoded[i] = tokenizer.encode(sources[i]);
    result.truncated_sources += data::truncate(encoded[i], model.config().max_position_embeddings) ? 1 : 0;
    waiting.push_back(i);
  }
  std::ranges::stable_sort(waiting, std::greater(), [&](size_t i) { return encoded[i].size(); });

  for (size_t first = 0; first < waiting.size();) {
    throw_if_interrupted();
    const size_t count =
        std::clamp<size_t>(tokens_in_a_batch / encoded[waiting[first]].size(), 1, waiting.size() - first);
    std::vector<data::Tokens> rows(count);
    std::vector<int64_t> limits;
    for (size_t i = 0; i < count; ++i) {
      rows[i] = encoded[waiting[first + i]];
      limits.push_back(
          generation.max_new_tokens.value_or(generation.min_new_tokens + 2 * std::ssize(rows[i]) + 10));
    }
    const Tensor ids = data::pad_rows(rows, padding, model.parameters().front().device());
    for (const auto& [tokens, is_truncated] : model.decode(ids, ids != padding, limits)) {
      result.sentences[waiting[first]] = tokenizer.decode(tokens);
      result.is_unfinished[waiting[first++]] = is_truncated;
    }
  }
  return result;
}

}  // namespace mantissa::train
