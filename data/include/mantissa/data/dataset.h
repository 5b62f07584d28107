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

/// Stacks a Dataset's samples. It asks for them on the calling thread, and the data set must outlive it.
class DataLoader final : public Loader {
 public:
  explicit DataLoader(const Dataset& dataset, const LoaderOptions& options = {});
  explicit DataLoader(const Dataset&& dataset, const LoaderOptions& options = {}) = delete;

  Batch batch(int64_t epoch, int64_t index) override;

 private:
  const Dataset& dataset_;
  Device device_;
};

}  // namespace mantissa::data
