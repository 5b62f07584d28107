#pragma once

#include <vector>

#include "mantissa/data/image_data.h"
#include "mantissa/ops/batch.h"

namespace mantissa::data {

using Batch = ops::ImageBatch;

struct ImageLoaderOptions {
  int64_t batch_size = 1;  ///< An epoch's last batch may be smaller.
  bool shuffle = true;
  uint64_t seed = 0;
  /// A pixel becomes (pixel / 255 - mean) / deviation. Give one value, or one for each channel.
  std::vector<float> mean = {0};
  std::vector<float> deviation = {1};
  bool flip = false;  ///< Mirrors a random half of the images from left to right.
  /// With `flip`, only the first epoch's half is random, and each later epoch mirrors the other half.
  bool alternate_flips = false;
  /// Pads each side with this many pixels, and crops to the old size at a random place.
  int64_t crop_padding = 0;
  bool reflect_edges = false;   ///< Pads with the image's reflection instead of black.
  Device device = Device::cpu;  ///< Holds the whole set, and makes the batches.
};

/// Cuts an image set into batches. A batch depends only on the options, its epoch and its index, so a run can
/// resume anywhere. Each `for (const auto& batch : loader)` goes through the next epoch.
class ImageLoader {
 public:
  ImageLoader(const ImageSet& set, ImageLoaderOptions options);

  int64_t batches_per_epoch() const {
    return (source_.labels.numel() - 1 + options_.batch_size) / options_.batch_size;
  }
  /// `view` moves every image, on top of its augmentation.
  Batch batch(int64_t epoch, int64_t index, const ops::Placement& view = {});

  struct Iterator {
    ImageLoader* loader;
    int64_t epoch, index;

    Batch operator*() const { return loader->batch(epoch, index); }
    void operator++() { ++index; }
    bool operator==(const Iterator& other) const { return index == other.index; }
  };
  Iterator begin() { return {this, epochs_begun_++, 0}; }
  Iterator end() { return {this, 0, batches_per_epoch()}; }

 private:
  const Tensor& order_of(int64_t epoch);

  ImageLoaderOptions options_;
  ops::ImageSource source_;
  Tensor order_;
  int64_t ordered_epoch_ = -1;
  int64_t epochs_begun_ = 0;
};

}  // namespace mantissa::data
