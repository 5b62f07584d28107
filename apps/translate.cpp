#include "translate.h"

#include <algorithm>

#include "mantissa/autograd/functions/comparison.h"
#include "mantissa/data/text_loader.h"

namespace mantissa::apps {

void Translator::check() const {
  const models::BartConfig& config = model->config();
  if (tokenizer->size() > config.vocab_size)
    throw InputError("the tokeniser has ", tokenizer->size(), " tokens, but the model only ",
                     config.vocab_size);
  if (config.pad_token_id != data::padding_token || config.eos_token_id != data::end_token)
    throw InputError("the model's pad_token_id and eos_token_id must be BART's own, ", data::padding_token,
                     " and ", data::end_token);
}

Translations Translator::translate(const std::vector<std::string>& sources) const {
  constexpr size_t tokens_in_a_batch = 2048;
  Translations result{std::vector<std::string>(sources.size())};
  std::vector<data::Tokens> encoded(sources.size());
  std::vector<size_t> waiting;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (data::is_blank(sources[i])) continue;
    encoded[i] = tokenizer->encode(sources[i]);
    result.cut += data::truncate(encoded[i], model->config().max_position_embeddings) ? 1 : 0;
    waiting.push_back(i);
  }
  std::ranges::stable_sort(waiting, std::greater(), [&](size_t i) { return encoded[i].size(); });

  const auto limit_for = [](const data::Tokens& source) { return 2 * source.size() + 10; };
  for (size_t first = 0; first < waiting.size();) {
    const size_t count =
        std::clamp<size_t>(tokens_in_a_batch / encoded[waiting[first]].size(), 1, waiting.size() - first);
    std::vector<data::Tokens> rows(count);
    for (size_t i = 0; i < count; ++i) rows[i] = encoded[waiting[first + i]];
    const Tensor ids = data::pad_rows(rows, data::padding_token, model->parameters().front().device());
    std::vector<data::Tokens> outputs =
        model->generate(ids, ids != data::padding_token, static_cast<int64_t>(limit_for(rows[0])));
    for (size_t i = 0; i < count; ++i, ++first) {
      outputs[i].resize(std::min(outputs[i].size(), limit_for(rows[i])));
      result.sentences[waiting[first]] = tokenizer->decode(outputs[i]);
    }
  }
  return result;
}

}  // namespace mantissa::apps
