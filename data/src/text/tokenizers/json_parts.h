#pragma once

#include <nlohmann/json.hpp>

#include "mantissa/core/error.h"
#include "mantissa/data/tokenizer.h"

// Parts of Hugging Face's tokeniser files, for those that read them and those that write them.

namespace mantissa::data {

using Json = nlohmann::json;

/// How SentencePiece writes a space.
inline constexpr const char* space_mark = "\u2581";

/// Drops values that are nested `max_depth` deep, as copying or printing them could overflow the stack.
Json parse_to_depth(const std::string& text, int max_depth);
/// Null if `object` lacks it.
const Json& field(const Json& object, const std::string& key);
/// The steps of a normalizer, pre_tokenizer, post_processor or decoder, with each Sequence opened.
std::vector<Json> steps_of(const Json& part);
/// Throws the Error for a step of a `part` whose type is not among those that are `followed`.
[[noreturn]] void refuse_step(const char* part, const Json& step, const char* followed);

Json replacing(const char* from, const char* to, const char* kind = "String");
/// Llama's: it reads space marks and byte tokens.
Json space_mark_decoder(bool drops_first_space);
/// Puts these tokens, given by text and id, around a text.
Json template_processor(const std::map<std::string, int64_t>& before,
                        const std::map<std::string, int64_t>& after);
/// A tokenizer_config.json with these settings, under which Hugging Face takes tokenizer.json as it is.
std::string config_to_save(Json settings);

/// Gives what `read` makes of the file's contents, and names the file in any failure but an InputError, which
/// names its own.
template <class Read>
auto read_or_name_file(const NamedFile& file, Read read) try {
  return read(file.contents);
} catch (const InputError&) {
  throw;
} catch (const std::exception& error) {
  throw InputError("cannot use ", file.path, ": ", error.what());
}

}  // namespace mantissa::data
