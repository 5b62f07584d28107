#pragma once

#include <span>

#include "mantissa/core/tensor.h"
#include "mantissa/data/loader.h"
#include "mantissa/data/tokenizer.h"

namespace mantissa::data {

/// Rows of tokens, padded with `filler` to the longest, or to `length` if that is more.
Tensor pad_rows(std::span<const Tokens> rows, int64_t filler, Device device, int64_t length = 0);

/// Truncates to `most` tokens, keeping the end token. Gives whether any were dropped.
bool truncate(Tokens& tokens, int64_t most);

/// All are [batch, length].
struct TextBatch {
  Tensor source;
  Tensor source_mask;     ///< False at padding.
  Tensor decoder_inputs;  ///< The start token, and then the targets but for the last.
  Tensor targets;         ///< -100 at padding, which the losses ignore.
  int64_t target_tokens = 0;
  int64_t pairs_on_all_ranks = 0;
};

struct TextLoaderOptions {
  int64_t batch_size = 1;
  /// Also groups pairs of similar length, to save padding. Without this, batches follow the file's order.
  bool shuffle = true;
  uint64_t seed = 0;
  int64_t max_tokens = 1024;                ///< For each side of a pair.
  std::optional<int64_t> start_token = {};  ///< By default the tokeniser's end token.
  /// Truncates a pair that is too long, and keeps one with an empty side. Otherwise both are left out.
  bool keeps_all_pairs = false;
  Device device = Device::cpu;
  bool drop_last = false;  ///< Leaves out the pairs that do not fill a batch.
  /// Lengths are rounded up to it, within `max_tokens`. A GPU builds its attention kernels for each shape,
  /// and replays a step only if it has seen the shape before.
  int64_t pad_to_multiple_of = 1;
};

/// Cuts sentence pairs into batches. A batch depends only on the options, its epoch and its index.
class TextLoader {
 public:
  /// The tokeniser must have an end token and a padding token.
  TextLoader(const ParallelText& text, const Tokenizer& tokenizer, const TextLoaderOptions& options);

  int64_t size() const { return std::ssize(sources_); }
  int64_t long_pairs() const { return long_pairs_; }
  int64_t empty_pairs() const { return empty_pairs_; }
  int64_t batches_per_epoch() const { return count_batches(size(), options_.batch_size, options_.drop_last); }
  TextBatch batch(int64_t epoch, int64_t index) { return batch(epoch, index, /*is_split=*/false); }
  /// This rank's part of that batch.
  TextBatch own_share(int64_t epoch, int64_t index) { return batch(epoch, index, /*is_split=*/true); }

 private:
  TextBatch batch(int64_t epoch, int64_t index, bool is_split);
  void shuffle_for(int64_t epoch);

  TextLoaderOptions options_;
  int64_t start_token_ = 0, padding_token_ = 0;
  std::vector<Tokens> sources_, targets_;
  int64_t long_pairs_ = 0, empty_pairs_ = 0;
  std::vector<int64_t> pair_order_, batch_order_;
  int64_t shuffled_epoch_ = -1;
};

}  // namespace mantissa::data
