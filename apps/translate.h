#pragma once

#include "mantissa/data/tokenizer.h"
#include "mantissa/models/bart.h"

namespace mantissa::apps {

struct Translations {
  std::vector<std::string> sentences;
  int64_t cut = 0;                  ///< How many sources were longer than the model's positions.
  std::vector<bool> is_unfinished;  ///< Whether each met the length limit.

  std::optional<std::string> describe_unfinished() const;
};

struct Translator {
  std::unique_ptr<models::Bart> model;
  std::unique_ptr<data::Tokenizer> tokenizer;

  /// Throws an InputError unless the two agree on their tokens.
  void check() const;
  /// As the model's generation_config.json says. Without a limit there, it gives at most twice a source's
  /// tokens and ten more. A blank source gives an empty translation.
  Translations translate(const std::vector<std::string>& sources) const;
};

}  // namespace mantissa::apps
