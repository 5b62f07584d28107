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

/// Replaces line ends with spaces, and invalid UTF-8 with U+FFFD, as a model may stop inside a character.
std::string one_line(std::string text);

}  // namespace mantissa::data
