#pragma once

#include "mantissa/core/tensor.h"
#include "mantissa/data/tokenizer.h"

namespace mantissa::data {

class TokenFile;

/// A text's tokens, which stay in a temporary file without a name. Copies and slices share that file.
class TokenText {
 public:
  explicit TokenText(const Tokens& tokens);

  int64_t size() const { return size_; }
  /// The tokens from `begin` up to, but not including, `end`.
  TokenText slice(int64_t begin, int64_t end) const;
  Tokens read(int64_t begin, int64_t end) const;
  /// Equal for equal tokens. It reads them all.
  std::string checksum() const;

 private:
  friend TokenText tokenize_file(const std::filesystem::path& path, const Tokenizer& tokenizer);
  explicit TokenText(std::shared_ptr<const TokenFile> file);

  std::shared_ptr<const TokenFile> file_;
  int64_t first_ = 0, size_ = 0;
};

/// What encode_plain() gives for the whole of a UTF-8 file, gzipped or not, less any byte-order mark. The
/// file is read in pieces. A fault, such as an empty or binary file, is an InputError that names it.
TokenText tokenize_file(const std::filesystem::path& path, const Tokenizer& tokenizer);

/// Both are i64 [batch, context].
struct TokenBatch {
  Tensor inputs;              ///< 0 at padding, which only ever follows a row's tokens.
  Tensor targets;             ///< The token after each input, and -100 at padding, which the losses ignore.
  int64_t target_tokens = 0;  ///< Those that are not padding.
};

enum class WindowOrder : uint8_t {
  /// Each window starts anywhere in the text, as in nanoGPT.
  random,
  /// A window starts every `context` tokens, so each token but the first is a target once in an epoch. The
  /// last window is padded, and the last batch may be smaller.
  sequential,
};

struct WindowLoaderOptions {
  int64_t batch_size = 1;  ///< Over all ranks.
  int64_t context = 1024;
  WindowOrder order = WindowOrder::random;
  uint64_t seed = 0;
  Device device = Device::cpu;
  /// For the random order. By default, max(1, tokens / (batch_size * context)).
  std::optional<int64_t> batches_per_epoch = {};
};

/// Cuts a text into windows of `context` + 1 tokens. A batch depends only on the options, its epoch and its
/// index.
class WindowLoader {
 public:
  /// Throws an InputError if the text is too short.
  WindowLoader(TokenText text, const WindowLoaderOptions& options);

  int64_t batches_per_epoch() const;
  /// The windows of a batch, over all ranks.
  int64_t samples_in(int64_t index) const;
  /// Its targets that are not padding, over all ranks.
  int64_t targets_in(int64_t index) const;
  TokenBatch batch(int64_t epoch, int64_t index) const { return batch(epoch, index, /*is_split=*/false); }
  /// This rank's part of that batch. With fewer windows than ranks, each rank gets them all.
  TokenBatch own_share(int64_t epoch, int64_t index) const { return batch(epoch, index, /*is_split=*/true); }

 private:
  TokenBatch batch(int64_t epoch, int64_t index, bool is_split) const;
  int64_t start_of(int64_t epoch, int64_t window) const;

  TokenText text_;
  WindowLoaderOptions options_;
  int64_t windows_ = 0;  ///< In an epoch.
};

}  // namespace mantissa::data
