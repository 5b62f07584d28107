#include "images/resized_crop.h"

#include <algorithm>
#include <cmath>

#include "mantissa/core/error.h"
#include "mantissa/data/limits.h"

namespace mantissa::data {

void check_ranges(const RandomResizedCrop& crop) {
  if (!(crop.scale[0] > 0 && crop.scale[0] <= crop.scale[1] && crop.scale[1] <= 1))
    throw InputError("a crop's scale must be a range above 0 and up to 1, but is ", crop.scale[0], " to ",
                     crop.scale[1]);
  if (!(crop.ratio[0] >= 1.0 / max_image_side && crop.ratio[0] <= crop.ratio[1] &&
        crop.ratio[1] <= max_image_side))
    throw InputError("a crop's ratio must be a range of an image's width over its height, but is ",
                     crop.ratio[0], " to ", crop.ratio[1]);
}

int64_t least_side_to_crop(const RandomResizedCrop& crop, Size2d size) {
  const double least_share = std::sqrt(crop.scale[0] * std::min(crop.ratio[0], 1 / crop.ratio[1]));
  const double side = static_cast<double>(std::max(size.height, size.width)) / least_share;
  return std::llround(std::min<double>(side, max_image_side));
}

Region crop_region(const RandomResizedCrop& crop, Size2d picture, uint64_t seed, int64_t epoch,
                   int64_t sample) {
  // Flips and shifts read the start of this sequence, a block for each image.
  constexpr uint64_t past_all_images = uint64_t{1} << 61, attempts = 10;
  const RandomSequence sequence{seed, RandomStream::augmentation, static_cast<uint32_t>(epoch),
                                past_all_images + attempts * sample};
  const auto height = static_cast<double>(picture.height), width = static_cast<double>(picture.width);
  for (uint64_t attempt = 0; attempt < attempts; ++attempt) {
    const RandomBlock bits = sequence.block(attempt);
    const double area =
        height * width * std::lerp(crop.scale[0], crop.scale[1], unit_interval(bits.words[0]));
    const double ratio =
        crop.ratio[0] * std::pow(crop.ratio[1] / crop.ratio[0], unit_interval(bits.words[1]));
    const Size2d size(std::llround(std::sqrt(area / ratio)), std::llround(std::sqrt(area * ratio)));
    if (std::min(size.height, size.width) > 0 && size.height <= picture.height && size.width <= picture.width)
      return {bits.words[2] % (picture.height - size.height + 1),
              bits.words[3] % (picture.width - size.width + 1), size};
  }
  // Then the middle, as large as the ratio allows.
  const Size2d size(std::max<int64_t>(1, std::llround(std::min(height, width / crop.ratio[0]))),
                    std::max<int64_t>(1, std::llround(std::min(width, height * crop.ratio[1]))));
  return {(picture.height - size.height) / 2, (picture.width - size.width) / 2, size};
}

}  // namespace mantissa::data
