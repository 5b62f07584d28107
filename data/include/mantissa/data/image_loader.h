#pragma once

#include <vector>

#include "mantissa/data/image_data.h"
#include "mantissa/data/loader.h"

namespace mantissa::data {

/// The first three and the last three are those of LoaderOptions.
struct ImageLoaderOptions {
  int64_t batch_size = 1;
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
  bool reflect_edges = false;  ///< Pads with the image's reflection instead of black.
  std::optional<bool> split_among_ranks;
  Device device = Device::cpu;  ///< Holds the whole set, and makes the batches.
  bool drop_last = false;
};

/// Gives normalised and augmented f32 images, channels-last in memory, with i64 labels.
class ImageLoader final : public Loader {
 public:
  ImageLoader(const ImageSet& set, ImageLoaderOptions options);

  Batch batch(int64_t epoch, int64_t index) override { return batch(epoch, index, {}); }
  /// `view` shifts or mirrors every image, on top of its augmentation.
  Batch batch(int64_t epoch, int64_t index, const ops::Placement& view);

 private:
  ImageLoaderOptions options_;
  ops::ImageSource source_;
};

}  // namespace mantissa::data
