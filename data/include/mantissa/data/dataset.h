#pragma once

#include "mantissa/data/loader.h"

namespace mantissa::data {

/// Without a batch axis. All of a data set's inputs have one shape and dtype, and so do its targets.
struct Sample {
  Tensor input, target;
};

/// Samples of your own, from memory or from anywhere else.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  /// The same arguments must give the same sample, so seed any augmentation from them.
  virtual Sample get(int64_t index, int64_t epoch) const = 0;
};

class Prefetcher;

/// Stacks a Dataset's samples. The data set must outlive it.
///
/// By default it asks for them on the calling thread. With `num_workers`, other threads make the epoch's next
/// batches meanwhile, and an error comes from the batch that it belongs to. Then get() must give CPU tensors,
/// and with more than one worker it must be thread-safe. It runs outside any tape or autocast, and with
/// random streams of its own, which depend only on the loader's seed, the epoch and the sample.
class DataLoader final : public Loader {
 public:
  explicit DataLoader(const Dataset& dataset, const LoaderOptions& options = {});
  explicit DataLoader(const Dataset&& dataset, const LoaderOptions& options = {}) = delete;

  Batch batch(int64_t epoch, int64_t index) override;

 private:
  const Dataset& dataset_;
  Device device_;
  std::shared_ptr<Prefetcher> prefetcher_;  ///< Null without workers.
};

}  // namespace mantissa::data
