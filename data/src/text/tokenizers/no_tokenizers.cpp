#include "mantissa/core/error.h"
#include "mantissa/data/tokenizer.h"

namespace mantissa::data {

std::unique_ptr<Tokenizer> load_tokenizer(const std::filesystem::path& /*folder*/) {
  throw InputError(
      "this build has MANTISSA_TOKENIZERS off; configure it with -DMANTISSA_TOKENIZERS=ON for text");
}

std::unique_ptr<Tokenizer> load_tokenizer(const FileSource& /*files*/) { return load_tokenizer("."); }

std::unique_ptr<Tokenizer> train_tokenizer(const ParallelText& /*text*/, int64_t /*size*/) {
  return load_tokenizer(".");
}

std::unique_ptr<Tokenizer> character_tokenizer(const std::vector<std::filesystem::path>& /*texts*/) {
  return load_tokenizer(".");
}

}  // namespace mantissa::data
