#include "mantissa/data/image_transform.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "mantissa/core/error.h"
#include "mantissa/data/limits.h"

namespace mantissa::data {
namespace {

/// Pillow sums in fixed point, and rounds to 8 bits after each axis. Published accuracies include that.
constexpr int tap_bits = 22;

double filter_at(Resampling interpolation, double offset) {
  const double x = std::abs(offset);
  if (interpolation == Resampling::bilinear) return std::max(1 - x, 0.0);
  // Keys's cubic, with a = -0.5.
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

/// The pixels along one axis that make one pixel of the result.
struct Taps {
  int64_t first;
  std::vector<int32_t> weights;

  uint8_t apply(const uint8_t* line, int64_t stride) const {
    int32_t sum = 1 << (tap_bits - 1);
    for (int64_t i = 0; i < std::ssize(weights); ++i) sum += weights[i] * line[(first + i) * stride];
    return static_cast<uint8_t>(std::clamp(sum >> tap_bits, 0, 255));
  }
};

/// What a centred crop to `wanted` pixels keeps of an axis that is resized from `own` to `resized`. Only that
/// part is computed, as a very long image could otherwise grow without bound.
struct AxisPlan {
  AxisPlan(int64_t own, int64_t resized, int64_t wanted, Resampling interpolation)
      : margin(std::max<int64_t>(wanted - resized, 0) / 2) {
    // Ties go to the even pixel, as in Python.
    const int64_t start = std::llrint(static_cast<double>(std::max<int64_t>(resized - wanted, 0)) / 2);
    const double scale = static_cast<double>(own) / static_cast<double>(resized),
                 width = std::max(scale, 1.0);
    const double reach = (interpolation == Resampling::bilinear ? 1 : 2) * width;
    for (int64_t pixel = start; pixel < start + std::min(resized, wanted); ++pixel) {
      const double centre = (static_cast<double>(pixel) + 0.5) * scale;
      const int64_t first = std::max<int64_t>(std::llround(centre - reach), 0);
      std::vector<double> weights;
      for (int64_t i = first; i < std::min<int64_t>(std::llround(centre + reach), own); ++i)
        weights.push_back(filter_at(interpolation, (static_cast<double>(i) - centre + 0.5) / width));
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      std::vector<int32_t>& fixed = pixels.emplace_back(Taps{first}).weights;
      for (const double weight : weights)
        fixed.push_back(static_cast<int32_t>(std::lround(std::ldexp(weight / total, tap_bits))));
    }
  }

  int64_t margin;  ///< The pixels of the result that come before the image.
  std::vector<Taps> pixels;
};

/// The size of `image`, once it and the `wanted` size have been checked.
Size2d size_to_transform(const Tensor& image, Size2d wanted) {
  if (image.dtype() != DType::u8 || image.rank() != 3 || image.numel() == 0) {
    throw Error("resizing needs a u8 image [channels, height, width] that is not empty, but got ",
                image.dtype(), " ", image.shape());
  }
  if (std::min(wanted.height, wanted.width) < 1 || std::max(wanted.height, wanted.width) > max_image_side)
    throw InputError("an image's sides must be from 1 to ", max_image_side, " pixels, but got ", wanted);
  return {image.size(1), image.size(2)};
}

/// Each rule rounds as its own class in torchvision or timm does.
Size2d fitted_size(Size2d own, Size2d wanted, const CenterCrop& crop) {
  const auto real = [](int64_t side) { return static_cast<double>(side); };
  const auto enlarged = [&](int64_t side) {
    return std::max<int64_t>(static_cast<int64_t>(real(side) / crop.crop_pct), 1);
  };
  const Size2d box(enlarged(wanted.height), enlarged(wanted.width));
  if (crop.crop_mode == CropMode::squash) return box;
  if (crop.crop_mode == CropMode::center && box.height == box.width) {
    const int64_t shorter = std::min(own.height, own.width);
    return {box.height * own.height / shorter, box.width * own.width / shorter};
  }
  const auto [least, most] =
      std::minmax({real(own.height) / real(box.height), real(own.width) / real(box.width)});
  const double ratio = crop.crop_mode == CropMode::border ? most : least;
  return {std::max<int64_t>(std::llrint(real(own.height) / ratio), 1),
          std::max<int64_t>(std::llrint(real(own.width) / ratio), 1)};
}

}  // namespace

void CenterCrop::check(int64_t channels) const {
  if (!(crop_pct >= 0.01 && crop_pct <= 100))
    throw InputError("crop_pct must be from 0.01 to 100, but is ", crop_pct);
  if (fill.size() != 1 && std::ssize(fill) != channels)
    throw InputError("images of ", channels, " channels need as many fill levels, or one, but got ",
                     fill.size());
}

Tensor resize_and_crop(const Tensor& image, Size2d size, const CenterCrop& crop) {
  const Size2d own = size_to_transform(image, size);
  crop.check(image.size(0));
  const Size2d resized = fitted_size(own, size, crop);
  const AxisPlan rows(own.height, resized.height, size.height, crop.interpolation);
  const AxisPlan columns(own.width, resized.width, size.width, crop.interpolation);
  const int64_t width = std::ssize(columns.pixels), first_row = rows.pixels.front().first;
  const int64_t end_row = rows.pixels.back().first + std::ssize(rows.pixels.back().weights);
  const Strides& strides = image.strides();

  Tensor result = Tensor::empty({image.size(0), size.height, size.width}, {DType::u8});
  std::vector<uint8_t> narrowed(end_row * width);
  for (int64_t channel = 0; channel < image.size(0); ++channel) {
    for (int64_t row = first_row; row < end_row; ++row) {
      const uint8_t* line = image.data<uint8_t>() + channel * strides[0] + row * strides[1];
      for (int64_t x = 0; x < width; ++x)
        narrowed[row * width + x] = columns.pixels[x].apply(line, strides[2]);
    }
    uint8_t* plane = result.mutable_data<uint8_t>() + channel * size.area();
    std::fill_n(plane, size.area(), crop.fill[channel % crop.fill.size()]);
    for (int64_t y = 0; y < std::ssize(rows.pixels); ++y) {
      uint8_t* line = plane + (rows.margin + y) * size.width + columns.margin;
      for (int64_t x = 0; x < width; ++x) line[x] = rows.pixels[y].apply(&narrowed[x], width);
    }
  }
  return result;
}

Tensor resize_image(const Tensor& image, Size2d size, Resampling interpolation) {
  return resize_and_crop(image, size,
                         {.crop_pct = 1, .crop_mode = CropMode::squash, .interpolation = interpolation});
}

}  // namespace mantissa::data
