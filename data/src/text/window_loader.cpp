#include <algorithm>

#include "mantissa/core/error.h"
#include "mantissa/core/philox.h"
#include "mantissa/core/ranks.h"
#include "mantissa/data/loader.h"
#include "mantissa/data/token_text.h"

namespace mantissa::data {

WindowLoader::WindowLoader(TokenText text, const WindowLoaderOptions& options)
    : text_(std::move(text)), options_(options) {
  const int64_t batch_size = options.batch_size, context = options.context;
  if (batch_size < 1 || context < 1 || batch_size > max_elements / context)
    throw InputError(
        "the batch size and the context must be positive, with a product of at most 2^40, but are ",
        batch_size, " and ", context);
  if (options.order == WindowOrder::sequential) {
    if (options.batches_per_epoch)
      throw Error("WindowLoader: batches_per_epoch is only for the random order");
    if (text_.size() < 2)
      throw InputError("the text is too short: predicting takes 2 tokens, but it has ", text_.size());
    windows_ = count_batches(text_.size() - 1, context, /*drop_last=*/false);
    return;
  }
  if (text_.size() <= context)
    throw InputError("the text is too short: a context of ", context, " takes ", context + 1,
                     " tokens, but it has ", text_.size());
  const int64_t batches =
      options.batches_per_epoch.value_or(std::max<int64_t>(1, text_.size() / (batch_size * context)));
  if (batches < 1 || batches > max_elements / batch_size)
    throw InputError("an epoch has from 1 to 2^40 windows, but got ", batches, " batches of ", batch_size);
  windows_ = batches * batch_size;
}

int64_t WindowLoader::batches_per_epoch() const {
  return count_batches(windows_, options_.batch_size, /*drop_last=*/false);
}

int64_t WindowLoader::samples_in(int64_t index) const {
  if (index < 0 || index >= batches_per_epoch())
    throw Error("WindowLoader: there is no batch ", index, "; an epoch has ", batches_per_epoch());
  return std::min(options_.batch_size, windows_ - index * options_.batch_size);
}

int64_t WindowLoader::targets_in(int64_t index) const {
  const int64_t places = samples_in(index) * options_.context;
  if (options_.order == WindowOrder::random) return places;
  return std::min(places, text_.size() - 1 - start_of(0, index * options_.batch_size));
}

int64_t WindowLoader::start_of(int64_t epoch, int64_t window) const {
  if (options_.order == WindowOrder::sequential) return window * options_.context;
  const RandomSequence sequence{options_.seed, RandomStream::shuffling, static_cast<uint32_t>(epoch)};
  return static_cast<int64_t>(below(text_.size() - options_.context, sequence.block(window)));
}

TokenBatch WindowLoader::batch(int64_t epoch, int64_t index, bool is_split) const {
  if (epoch < 0) throw Error("WindowLoader: there is no epoch ", epoch);
  const int64_t windows = samples_in(index), context = options_.context;
  const IndexRange share = is_split ? mantissa::own_share(windows) : IndexRange{0, windows};
  const int64_t rows = share.end - share.begin;
  Tokens inputs(rows * context, 0), targets(rows * context, -100);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t start = start_of(epoch, index * options_.batch_size + share.begin + row);
    const Tokens window = text_.read(start, std::min(start + context + 1, text_.size()));
    std::copy(window.begin(), window.end() - 1, inputs.begin() + row * context);
    std::copy(window.begin() + 1, window.end(), targets.begin() + row * context);
  }
  return {Tensor::from(inputs, {rows, context}).detach_to(options_.device),
          Tensor::from(targets, {rows, context}).detach_to(options_.device),
          std::ranges::count_if(targets, [](int64_t target) { return target >= 0; })};
}

}  // namespace mantissa::data
