#pragma once

#include "text/tokenizers/json_parts.h"

// These throw any std::exception for a file that they cannot use.

namespace mantissa::data {

std::unique_ptr<Tokenizer> make_sentencepiece_tokenizer(std::string model);

/// From a tokenizer.json that says everything about the tokens. `config` only names the special ones, and may
/// have split_special_tokens. The tokeniser's files() gives `files`.
std::unique_ptr<Tokenizer> make_byte_pair_tokenizer(const Json& file, const Json& config,
                                                    std::map<std::string, std::string> files);

}  // namespace mantissa::data
