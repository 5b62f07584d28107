#include "mantissa/data/dataset.h"

#include <cstring>

#include "prefetcher.h"

#include "mantissa/core/error.h"
#include "mantissa/core/random.h"
#include "mantissa/core/view.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::data {
namespace {

LoaderOptions ordered_on_host(LoaderOptions options) {
  options.device = Device::cpu;
  return options;
}

/// The first value of a batch decides the shape of `stack`.
void put_row(Tensor& stack, int64_t row, int64_t rows, const Tensor& value, std::string_view what,
             int64_t sample) {
  if (!value.defined()) throw InputError("sample ", sample, " of the data set has no ", what);
  Shape shape = value.shape();
  shape.insert(0, rows);
  if (row == 0) stack = Tensor::empty(shape, value.options());
  if (shape != stack.shape() || value.dtype() != stack.dtype()) {
    throw InputError("the ", what, " of sample ", sample, " is ", value.dtype(), " ", value.shape(),
                     ", but another in its batch is ", stack.dtype(), " ",
                     stack.shape().slice(1, stack.rank()));
  }
  Tensor place = view::slice(stack, 0, row, row + 1);
  const bool is_plain =
      value.device() == Device::cpu && stack.device() == Device::cpu && value.is_contiguous();
  if (!is_plain || value.numel() == 0) return ops::copy(value, place);
  // A kernel would give each worker a team of threads of its own, to compete with the model's.
  std::memcpy(place.mutable_bytes(), value.bytes(), value.numel() * size_of(value.dtype()));
}

Batch stack_samples(const std::vector<int64_t>& samples, const std::function<Sample(int64_t index)>& get) {
  Batch batch;
  for (int64_t row = 0; row < std::ssize(samples); ++row) {
    const Sample sample = get(samples[row]);
    put_row(batch.inputs, row, std::ssize(samples), sample.input, "input", samples[row]);
    put_row(batch.targets, row, std::ssize(samples), sample.target, "target", samples[row]);
  }
  return batch;
}

/// Draws from the process's streams would depend on the threads' timing, and would shift the caller's.
Sample get_on_worker(const Dataset& dataset, int64_t index, int64_t epoch, uint64_t seed) {
  const RandomBlock key =
      RandomSequence{seed, RandomStream::augmentation, static_cast<uint32_t>(epoch)}.block(index);
  const RandomReplay own_streams({.start = {.seed = uint64_t{key.words[0]} << 32 | key.words[1]}});
  Sample sample = dataset.get(index, epoch);
  for (const Tensor& part : {sample.input, sample.target}) {
    if (part.defined() && part.device() != Device::cpu)
      throw InputError("sample ", index, " is on ", part.device(), ", but workers need samples on the CPU");
  }
  return sample;
}

}  // namespace

DataLoader::DataLoader(const Dataset& dataset, const LoaderOptions& options)
    : Loader(dataset.size(), ordered_on_host(options)), dataset_(dataset), device_(options.device) {
  if (options.num_workers == 0) return;
  const auto make = [&dataset, seed = options.seed](const BatchRequest& request,
                                                    const std::atomic<bool>& is_dropped) {
    return stack_samples(request.samples, [&](int64_t index) {
      if (is_dropped) throw Error("DataLoader: this batch is no longer wanted");
      return get_on_worker(dataset, index, request.epoch, seed);
    });
  };
  prefetcher_ = std::make_shared<Prefetcher>(options.num_workers, options.prefetch_factor, make);
}

Batch DataLoader::batch(int64_t epoch, int64_t index) {
  const auto request_for = [&](int64_t wanted) {
    return BatchRequest{epoch, samples_of(epoch, wanted).to_vector<int64_t>()};
  };
  const BatchRequest request = request_for(index);
  // Workers stop at the epoch's end, so that a data set may be changed between epochs.
  const Batch batch =
      prefetcher_
          ? prefetcher_->take(request, batches_per_epoch() - index - 1,
                              [&](int64_t ahead) { return request_for(index + ahead); })
          : stack_samples(request.samples, [&](int64_t sample) { return dataset_.get(sample, epoch); });
  return {batch.inputs.detach_to(device_), batch.targets.detach_to(device_)};
}

}  // namespace mantissa::data
