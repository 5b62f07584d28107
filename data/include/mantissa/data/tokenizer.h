#pragma once

#include <map>
#include <memory>
#include <string_view>

#include "mantissa/core/file.h"
#include "mantissa/data/text_data.h"

namespace mantissa::data {

using Tokens = std::vector<int64_t>;

inline constexpr const char* sentencepiece_file = "sentencepiece.model";
inline constexpr const char* byte_pair_file = "tokenizer.json";
inline constexpr const char* tokenizer_config_file = "tokenizer_config.json";

/// The ids of Hugging Face's bos_token, eos_token and pad_token, where the tokeniser has them.
struct SpecialTokens {
  std::optional<int64_t> begin = {}, end = {}, padding = {};
};

struct TokenSpelling {
  std::string bytes;  ///< May be part of a character.
  bool is_special = false;
};

/// Gives a text's next piece, in whole characters, which lasts until the next call. It is empty at the end.
using TextPieces = std::function<std::string_view()>;

/// Text is UTF-8. A character for which there is no token, not even one for the unknown, is an InputError
/// that names it. Several threads may use one tokeniser.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// Added tokens included.
  virtual int64_t size() const = 0;
  virtual SpecialTokens special_tokens() const = 0;

  /// With the special tokens that the tokeniser's template puts around a text.
  virtual Tokens encode(std::string_view text) const = 0;
  /// Without them, as with Hugging Face's add_special_tokens=False.
  virtual Tokens encode_plain(std::string_view text) const = 0;
  /// Hands `take` the tokens that encode_plain() gives for the pieces joined. A tokenizer.json does so as the
  /// pieces come, in bounded memory; by default they are joined first.
  virtual void encode_pieces(const TextPieces& next_piece,
                             const std::function<void(const Tokens&)>& take) const;

  /// Leaves out special tokens. The result is one line.
  virtual std::string decode(const Tokens& tokens) const;
  /// Keeps line breaks and special tokens. Bytes that make no character give U+FFFD.
  virtual std::string decode_exact(const Tokens& tokens) const;
  /// Empty for an id outside the vocabulary.
  virtual TokenSpelling spelling(int64_t token) const = 0;
  /// Whether decoding drops a space at the start of a text, because encoding puts one there.
  virtual bool drops_first_space() const { return false; }

  /// Contents by name, from which load_tokenizer() and Hugging Face's AutoTokenizer both give these tokens.
  virtual std::map<std::string, std::string> files() const = 0;
};

/// The text that each generated token adds to a prompt, without special tokens. The tokeniser must outlive
/// it.
class TextStream {
 public:
  TextStream(const Tokenizer& tokenizer, const Tokens& prompt);

  /// Whole characters: an incomplete one is held back for the tokens that follow.
  std::string add(int64_t token);
  /// U+FFFD if a character was left incomplete, and otherwise nothing.
  std::string finish();

 private:
  const Tokenizer* tokenizer_;
  bool drops_space_;
  std::string held_;
};

/// One SentencePiece BPE vocabulary for both languages, of up to `size` pieces, from up to 500,000 of the
/// pairs. It normalises nothing, and from a size of 512 it has byte fallback for unseen characters.
std::unique_ptr<Tokenizer> train_tokenizer(const ParallelText& text, int64_t size);

/// One token for each distinct character of the files, in code point order, and no special token. The files
/// are read as tokenize_file() reads them.
std::unique_ptr<Tokenizer> character_tokenizer(const std::vector<std::filesystem::path>& texts);

/// Reads the folder's SentencePiece model, or else the BPE that a Hugging Face model has. Null if it has
/// neither. A setting that would change the tokens is followed, or is an InputError that names it.
std::unique_ptr<Tokenizer> load_tokenizer(const std::filesystem::path& folder);
/// The same with the files from elsewhere, such as a checkpoint.
std::unique_ptr<Tokenizer> load_tokenizer(const FileSource& files);

}  // namespace mantissa::data
