#pragma once

#include "mantissa/data/tokenizer.h"

namespace mantissa::data {

/// From the text of Hugging Face's tokenizer.json. It throws any std::exception for one that it cannot use.
std::unique_ptr<Tokenizer> make_byte_pair_tokenizer(std::string json);

}  // namespace mantissa::data
