#pragma once

#include "mantissa/data/tokenizer.h"

// These throw any std::exception for a file that they cannot use.

namespace mantissa::data {

std::unique_ptr<Tokenizer> make_sentencepiece_tokenizer(std::string model);

/// What tokenizer_config.json adds to tokenizer.json.
struct TokenizerConfig {
  std::optional<bool> add_prefix_space;
  bool split_special_tokens = false;
};

std::string to_json(const TokenizerConfig& options);
/// From the text of Hugging Face's tokenizer.json.
std::unique_ptr<Tokenizer> make_byte_pair_tokenizer(std::string json, const TokenizerConfig& options);

/// With spaces for line ends, and U+FFFD for what is not UTF-8, as where a model stops inside a character.
std::string one_line(std::string text);

}  // namespace mantissa::data
