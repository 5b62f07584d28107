#pragma once

#include <deque>
#include <future>
#include <mutex>

#include "mantissa/data/image_loader.h"

namespace mantissa::data {

/// Decodes and crops an ImageLoader's batches on other threads, a few before they are asked for.
class BatchDecoder {
 public:
  /// The indices of a batch's samples, as i64 on the CPU.
  using Samples = std::function<Tensor(int64_t index)>;

  BatchDecoder(const ImageSet& set, const ImageLoaderOptions& options);

  /// Gives u8 images on the CPU, and starts on the batches that seem to come next, of the epoch's `batches`.
  Tensor images(int64_t epoch, int64_t index, int64_t batches, const Samples& samples_of);

 private:
  struct Begun {
    int64_t epoch, index;
    std::shared_future<Tensor> images;
  };

  void begin(int64_t epoch, int64_t index, const Tensor& samples);
  void decode(int64_t epoch, const std::vector<int64_t>& samples, Tensor& images) const;

  ImageSet set_;
  std::optional<RandomResizedCrop> crop_;
  uint64_t seed_;
  std::mutex mutex_;  ///< Copies of a loader share their decoder.
  /// How far the index last moved on. Ranks take turns at the batches of an evaluation.
  int64_t stride_ = 0;
  /// The batch that was last asked for comes first. Dropping one waits for its threads, so this is the last
  /// member.
  std::deque<Begun> begun_;
};

/// Does to u8 images on the CPU what ops::assemble_batch() does to those of `samples` in a whole set.
Tensor placed_images(const Tensor& images, const Tensor& samples, const ops::Augmentation& augmentation);

}  // namespace mantissa::data
