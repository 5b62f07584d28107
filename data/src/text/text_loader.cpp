#include "mantissa/data/text_loader.h"

#include <algorithm>
#include <numeric>

#include "mantissa/core/error.h"
#include "mantissa/core/random.h"
#include "mantissa/core/ranks.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::data {

namespace {

int64_t longest_of(std::span<const Tokens> rows) {
  int64_t length = 0;
  for (const Tokens& row : rows) length = std::max(length, std::ssize(row));
  return length;
}

}  // namespace

Tensor pad_rows(std::span<const Tokens> rows, int64_t filler, Device device, int64_t length) {
  length = std::max(length, longest_of(rows));
  Tokens values;
  for (const Tokens& row : rows) {
    values.insert(values.end(), row.begin(), row.end());
    values.insert(values.end(), length - row.size(), filler);
  }
  return Tensor::from(values, {std::ssize(rows), length}).detach_to(device);
}

bool truncate(Tokens& tokens, int64_t most) {
  if (std::ssize(tokens) <= most) return false;
  tokens.erase(tokens.begin() + most - 1, tokens.end() - 1);
  return true;
}

TextLoader::TextLoader(const ParallelText& text, const Tokenizer& tokenizer, const TextLoaderOptions& options)
    : options_(options) {
  if (options.batch_size < 1 || options.batch_size > max_elements || options.max_tokens < 1 ||
      options.pad_to_multiple_of < 1 || text.sources.size() != text.targets.size())
    throw Error(
        "TextLoader: needs a positive batch size, token limit and padding multiple, and a target for each "
        "source");
  const SpecialTokens special = tokenizer.special_tokens();
  if (!special.end || !special.padding)
    throw InputError("sentence pairs need a tokeniser with an eos_token and a pad_token");
  start_token_ = options.start_token.value_or(*special.end);
  padding_token_ = *special.padding;
  for (int64_t i = 0; i < text.size(); ++i) {
    Tokens source = tokenizer.encode(text.sources[i]);
    Tokens target = tokenizer.encode(text.targets[i]);
    const bool source_is_long = truncate(source, options.max_tokens);
    const bool is_long = truncate(target, options.max_tokens) || source_is_long;
    const bool is_empty = is_blank(text.sources[i]) || is_blank(text.targets[i]);
    if (is_empty || is_long) ++(is_empty ? empty_pairs_ : long_pairs_);
    if ((is_empty || is_long) && !options.keeps_all_pairs) continue;
    sources_.push_back(std::move(source));
    targets_.push_back(std::move(target));
  }
  if (size() == 0) {
    throw InputError("no pair is left to train on: ", empty_pairs_, " have an empty side, and ", long_pairs_,
                     " are longer than ", options.max_tokens, " tokens");
  }
  pair_order_.resize(size());
  batch_order_.resize(batches_per_epoch());
  std::iota(pair_order_.begin(), pair_order_.end(), 0);
  std::iota(batch_order_.begin(), batch_order_.end(), 0);
}

void TextLoader::shuffle_for(int64_t epoch) {
  if (!options_.shuffle || epoch == shuffled_epoch_) return;
  shuffled_epoch_ = epoch;
  RandomSequence sequence{options_.seed, RandomStream::shuffling, static_cast<uint32_t>(epoch)};
  pair_order_ = random_permutation(size(), sequence);
  sequence.start = size();
  batch_order_ = random_permutation(batches_per_epoch(), sequence);
  // Sorted a pool at a time, so that a pair has other neighbours in each epoch.
  const int64_t pool = 100 * options_.batch_size;
  const auto lengths = [&](int64_t pair) {
    return std::pair(std::max(sources_[pair].size(), targets_[pair].size()), targets_[pair].size());
  };
  // Pairs are dropped before sorting, or they would always be the longest.
  const int64_t used = std::min(size(), batches_per_epoch() * options_.batch_size);
  for (int64_t first = 0; first < used; first += pool)
    std::ranges::stable_sort(pair_order_.begin() + first, pair_order_.begin() + std::min(first + pool, used),
                             {}, lengths);
}

TextBatch TextLoader::batch(int64_t epoch, int64_t index, bool is_split) {
  if (epoch < 0 || index < 0 || index >= batches_per_epoch())
    throw Error("TextLoader: there is no batch ", index, " of epoch ", epoch, "; an epoch has ",
                batches_per_epoch());
  shuffle_for(epoch);
  const int64_t first = batch_order_[index] * options_.batch_size;
  const int64_t pairs = std::min(options_.batch_size, size() - first);
  const IndexRange share = is_split ? mantissa::own_share(pairs) : IndexRange{0, pairs};
  std::vector<Tokens> sources, inputs, targets;
  int64_t target_tokens = 0;
  for (int64_t i = first + share.begin; i < first + share.end; ++i) {
    sources.push_back(sources_[pair_order_[i]]);
    const Tokens& target = targets.emplace_back(targets_[pair_order_[i]]);
    inputs.emplace_back(1, start_token_);
    inputs.back().insert(inputs.back().end(), target.begin(), target.end() - 1);
    target_tokens += std::ssize(target);
  }
  const auto padded = [&](const std::vector<Tokens>& rows, int64_t filler) {
    const int64_t multiple = options_.pad_to_multiple_of, length = longest_of(rows);
    const int64_t extra = std::min((multiple - length % multiple) % multiple, options_.max_tokens - length);
    return pad_rows(rows, filler, options_.device, length + extra);
  };
  const Tensor source = padded(sources, padding_token_);
  return {
      source,
      ops::map(ops::Formula::ne, DType::boolean, source, ops::integer_scalar(padding_token_, Device::cpu)),
      padded(inputs, padding_token_),
      padded(targets, -100),
      target_tokens,
      pairs};
}

}  // namespace mantissa::data
