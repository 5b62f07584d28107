#pragma once

#include <map>
#include <memory>
#include <string_view>

#include "mantissa/core/file.h"
#include "mantissa/data/text_data.h"

namespace mantissa::data {

using Tokens = std::vector<int64_t>;

/// BART's numbering, which both kinds of tokeniser share.
inline constexpr int64_t begin_token = 0, padding_token = 1, end_token = 2, unknown_token = 3;

inline constexpr const char* sentencepiece_file = "sentencepiece.model";
inline constexpr const char* byte_pair_file = "tokenizer.json";
inline constexpr const char* tokenizer_config_file = "tokenizer_config.json";

class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  virtual int64_t size() const = 0;
  /// `text` is UTF-8. The last token is end_token.
  virtual Tokens encode(std::string_view text) const = 0;
  /// Leaves out the tokens that stand for no text. The result is one line.
  virtual std::string decode(const Tokens& tokens) const = 0;

  /// Contents by name, from which load_tokenizer() and Hugging Face's AutoTokenizer both give these tokens.
  virtual std::map<std::string, std::string> files() const = 0;
};

/// One SentencePiece BPE vocabulary for both languages, of up to `size` pieces, from up to 500,000 of the
/// pairs. It normalises nothing, and from a size of 512 it has byte fallback for unseen characters.
std::unique_ptr<Tokenizer> train_tokenizer(const ParallelText& text, int64_t size);

/// Reads the folder's SentencePiece model, or else the byte-level BPE that a published BART has. Null if it
/// has neither file. A setting that would change the tokens is followed, or is an InputError that names it.
std::unique_ptr<Tokenizer> load_tokenizer(const std::filesystem::path& folder);
/// The same with the files from elsewhere, such as a checkpoint.
std::unique_ptr<Tokenizer> load_tokenizer(const FileSource& files);

}  // namespace mantissa::data
