#pragma once

#include <optional>

#include "mantissa/ops/batch.h"

namespace mantissa::data {

using ops::Batch;

struct LoaderOptions {
  int64_t batch_size = 1;  ///< Over all ranks. An epoch's last batch may be smaller.
  bool shuffle = true;
  uint64_t seed = 0;
  /// Whether each rank gets only its share of a batch. By default a loader that shuffles does, as it is for
  /// training, and one that does not gives every rank everything.
  std::optional<bool> split_among_ranks;
  Device device = Device::cpu;
  bool drop_last = false;  ///< Leaves out an epoch's last batch if it is smaller.
  /// For a DataLoader: how many threads make batches ahead of their use. With 0, the caller's thread makes
  /// each.
  int64_t num_workers = 0;
  int64_t prefetch_factor = 2;  ///< How many batches are kept ahead for each of those threads.
};

/// Throws an InputError if `drop_last` would leave none.
int64_t count_batches(int64_t samples, int64_t batch_size, bool drop_last);

/// Cuts samples into batches. A batch depends only on the options, its epoch and its index, so a run can
/// resume anywhere. Each `for (const auto& batch : loader)` goes through the next epoch.
class Loader {
 public:
  virtual ~Loader() = default;

  int64_t batches_per_epoch() const { return count_batches(size_, options_.batch_size, options_.drop_last); }
  /// Over all ranks.
  int64_t samples_in(int64_t index) const;
  virtual Batch batch(int64_t epoch, int64_t index) = 0;

  struct Iterator {
    Loader* loader;
    int64_t epoch, index;

    Batch operator*() const { return loader->batch(epoch, index); }
    void operator++() { ++index; }
    bool operator==(const Iterator& other) const { return index == other.index; }
  };
  Iterator begin() { return {this, epochs_begun_++, 0}; }
  Iterator end() { return {this, 0, batches_per_epoch()}; }

 protected:
  Loader(int64_t size, const LoaderOptions& options);

  /// The indices of this rank's samples, as i64 on the options' device.
  Tensor samples_of(int64_t epoch, int64_t index);

 private:
  int64_t size_;
  LoaderOptions options_;
  Tensor order_;
  int64_t ordered_epoch_ = -1;
  int64_t epochs_begun_ = 0;
};

}  // namespace mantissa::data
