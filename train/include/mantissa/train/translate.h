#pragma once

#include "mantissa/data/tokenizer.h"
#include "mantissa/models/bart.h"

namespace mantissa::train {

struct Translations {
  std::vector<std::string> sentences;  ///< In the order of the sources.
  int64_t truncated_sources = 0;       ///< How many had more tokens than the model has positions.
  std::vector<bool> is_unfinished;     ///< For each sentence, whether it was cut off at the length limit.

  /// A note for the user on the unfinished sentences, if there are any.
  std::optional<std::string> describe_unfinished() const;
};

/// Translates UTF-8 sentences in batches of similar length, on the model's device and under the caller's
/// Autocast. It decodes as `model.config().generation` says. Without `max_new_tokens` there, the limit is
/// twice the source's tokens plus ten, plus `min_new_tokens`. A blank source gives an empty translation.
Translations translate(models::Bart& model, const data::Tokenizer& tokenizer,
                       const std::vector<std::string>& sources);

/// Throws an InputError if the tokeniser does not fit the model, or the model's generation settings cannot be
/// followed. translate() checks this too; call it before training, so as not to find out only afterwards.
void check_can_translate(const models::Bart& model, const data::Tokenizer& tokenizer);

}  // namespace mantissa::train
