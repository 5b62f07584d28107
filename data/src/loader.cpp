#include "mantissa/data/loader.h"

#include <algorithm>

#include "mantissa/core/error.h"
#include "mantissa/core/random.h"
#include "mantissa/core/ranks.h"
#include "mantissa/core/view.h"
#include "mantissa/ops/creation.h"

namespace mantissa::data {

int64_t count_batches(int64_t samples, int64_t batch_size, bool drop_last) {
  if (drop_last && samples < batch_size)
    throw InputError("drop_last leaves no batch, as there are only ", samples, " samples for a batch of ",
                     batch_size);
  return (samples + (drop_last ? 0 : batch_size - 1)) / batch_size;
}

Loader::Loader(int64_t size, const LoaderOptions& options) : size_(size), options_(options) {
  if (options.batch_size < 1 || options.batch_size > max_elements)
    throw InputError("the batch size must be from 1 to 2^40, but is ", options.batch_size);
  if (size < 0 || size > max_elements)
    throw InputError("a data set has from 0 to 2^40 samples, but got ", size);
  if (!options.shuffle) order_ = arange(size, {DType::i64, options.device});
}

int64_t Loader::samples_in(int64_t index) const {
  return std::min(options_.batch_size, size_ - index * options_.batch_size);
}

Tensor Loader::samples_of(int64_t epoch, int64_t index) {
  if (epoch < 0 || index < 0 || index >= batches_per_epoch())
    throw Error("Loader: there is no batch ", index, " of epoch ", epoch, "; an epoch has ",
                batches_per_epoch());
  if (options_.shuffle && epoch != ordered_epoch_) {
    const RandomSequence sequence{options_.seed, RandomStream::shuffling, static_cast<uint32_t>(epoch)};
    order_ = Tensor::from(random_permutation(size_, sequence)).detach_to(options_.device);
    ordered_epoch_ = epoch;
  }
  const int64_t first = index * options_.batch_size, samples = samples_in(index);
  // Batch norm needs two samples, and must not fail on an epoch's short last batch.
  const bool is_small_rest = samples < options_.batch_size && samples < 2 * int64_t{ranks().count};
  const bool splits = options_.split_among_ranks.value_or(options_.shuffle) && !is_small_rest;
  const IndexRange share = splits ? own_share(samples) : IndexRange{0, samples};
  return view::slice(order_, 0, first + share.begin, first + share.end);
}

}  // namespace mantissa::data
