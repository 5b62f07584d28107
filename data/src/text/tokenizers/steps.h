#pragma once

#include "text/encoding/stages.h"
#include "text/tokenizers/json_parts.h"

// What a tokenizer.json does before and after merging. These throw an Error that names what they cannot
// follow.

namespace mantissa::data {

std::vector<Step> normalizer_steps(const Json& file);
/// What an entry of added_tokens matches, and so what it decodes from.
std::string text_of_added_token(const Json& token, const std::vector<Step>& normalizers);
/// Its added tokens, its normalizer and its pre_tokenizer.
std::vector<Step> steps_before_merging(const Json& file, bool splits_special_tokens);
bool is_byte_level(const Json& file);

/// The tokens that go around a text.
struct Template {
  Tokens before, after;
};

Template template_of(const Json& post_processor);

}  // namespace mantissa::data
