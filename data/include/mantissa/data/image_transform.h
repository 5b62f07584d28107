#pragma once

#include <filesystem>
#include <optional>

#include "mantissa/core/names.h"
#include "mantissa/core/tensor.h"
#include "mantissa/ops/window.h"

// The resizing and cropping that published image models expect. Images are u8 [channels, height, width] on
// the CPU.

namespace mantissa::data {

/// Pillow's filters, which widen as an image shrinks, so that it does not alias.
enum class Resampling : uint8_t { bilinear, bicubic };
inline constexpr Names<Resampling, 2> resampling_names{"interpolation", {"bilinear", "bicubic"}};

/// How an image is fitted to a size, as timm names it.
enum class CropMode : uint8_t {
  center,  ///< It keeps its proportions and covers the size.
  squash,  ///< It is stretched to the size.
  border,  ///< It keeps its proportions and fits inside the size.
};
inline constexpr Names<CropMode, 3> crop_mode_names{"crop_mode", {"center", "squash", "border"}};

/// timm's transform for evaluation: an image is fitted to the wanted size over `crop_pct`, and its centre is
/// cut out.
struct CenterCrop {
  double crop_pct = 0.875;
  CropMode crop_mode = CropMode::center;
  Resampling interpolation = Resampling::bicubic;
  std::vector<uint8_t> fill = {0};  ///< Where the image does not reach: one level, or one for each channel.

  /// Throws an InputError for a value out of range.
  void check(int64_t channels) const;
  bool operator==(const CenterCrop&) const = default;
};

/// Gives the very levels that Pillow's Image.resize() does. `image` may be a view, such as a crop.
Tensor resize_image(const Tensor& image, Size2d size, Resampling interpolation);
Tensor resize_and_crop(const Tensor& image, Size2d size, const CenterCrop& crop);

/// As the other read_images(), but with a `crop` each file is decoded at its own size and given to
/// resize_and_crop().
Tensor read_images(const std::vector<std::filesystem::path>& paths, int64_t channels, Size2d size,
                   const std::optional<CenterCrop>& crop);

}  // namespace mantissa::data
