#pragma once

#include <array>
#include <vector>

#include "mantissa/data/image_data.h"
#include "mantissa/data/loader.h"

namespace mantissa::data {

/// torchvision's RandomResizedCrop: a random part of each image, resized bilinearly to the set's size. A set
/// that has `files` is cropped at each file's own resolution, and any other from its pixels in memory.
struct RandomResizedCrop {
  std::array<double, 2> scale = {0.08, 1};           ///< The range of the part's share of the area.
  std::array<double, 2> ratio = {3.0 / 4, 4.0 / 3};  ///< The range of its width over its height.
};

/// Those that LoaderOptions also has mean the same.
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
  Device device = Device::cpu;  ///< Makes the batches, and holds a set that is in memory and is not cropped.
  bool drop_last = false;
  std::optional<RandomResizedCrop> random_resized_crop = {};  ///< It comes before the flips and the padding.
};

class BatchDecoder;

/// Gives normalised and augmented f32 images, channels-last in memory, with i64 labels. What needs decoding
/// or resizing is done on other threads, up to two batches ahead.
class ImageLoader final : public Loader {
 public:
  ImageLoader(const ImageSet& set, ImageLoaderOptions options);

  Batch batch(int64_t epoch, int64_t index) override { return batch(epoch, index, {}); }
  /// `view` shifts or mirrors every image, on top of its augmentation.
  Batch batch(int64_t epoch, int64_t index, const ops::Placement& view);

 private:
  Batch decoded_batch(int64_t epoch, int64_t index, const ops::Augmentation& augmentation);

  ImageLoaderOptions options_;
  ops::ImageSource source_;  ///< With a decoder, it has no images, and its labels are on the CPU.
  std::shared_ptr<BatchDecoder> decoder_;
};

}  // namespace mantissa::data
