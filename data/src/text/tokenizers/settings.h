#pragma once

#include "text/tokenizers/json_parts.h"

namespace mantissa::data {

/// Hugging Face's AutoTokenizer also takes settings and added tokens from the files beside tokenizer.json,
/// and from the class that they name. This writes all of that into `file`, and gives what is left for a
/// tokenizer_config.json. `is_older_pair` says that `file` was made from vocab.json and merges.txt.
Json apply_settings(const FileSource& files, bool is_older_pair, Json& file);

}  // namespace mantissa::data
