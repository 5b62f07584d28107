#include "support/models.h"

#include "mantissa/data/limits.h"

using namespace mantissa;
using namespace mantissa::test;
using data::CropMode;
using data::Resampling;

namespace {

Tensor grey_image(const std::vector<uint8_t>& levels, Size2d size) {
  return Tensor::from(levels, {1, size.height, size.width});
}

/// Resamples the last axis as a weighted mean of all its pixels, in double.
Tensor reference_resampling(const Tensor& image, int64_t width, Resampling interpolation) {
  const auto own = static_cast<double>(image.size(2)), scale = own / static_cast<double>(width);
  const std::vector<double> levels = image.to_vector<double>();
  std::vector<uint8_t> result;
  for (int64_t i = 0; i < image.size(0) * image.size(1) * width; ++i) {
    double sum = 0, total = 0;
    for (int x = 0; x < image.size(2); ++x) {
      const double t =
          std::abs(x + 0.5 - (static_cast<double>(i % width) + 0.5) * scale) / std::max(scale, 1.0);
      const double cubic =
          t < 1 ? 1.5 * t * t * t - 2.5 * t * t + 1 : -0.5 * (t - 1) * std::pow(std::min(t - 2, 0.0), 2);
      const double weight = interpolation == Resampling::bicubic ? cubic : std::max(1 - t, 0.0);
      sum += weight * levels[i / width * image.size(2) + x];
      total += weight;
    }
    result.push_back(static_cast<uint8_t>(std::clamp(std::round(sum / total), 0.0, 255.0)));
  }
  return Tensor::from(result, {image.size(0), image.size(1), width});
}

}  // namespace

TEST_CASE("resizing filters the columns and then the rows, more widely as it shrinks") {
  manual_seed(0);
  const Tensor image = transpose(randint(0, 256, {3, 19, 11}, {DType::u8}), 1, 2);
  for (const Resampling interpolation : {Resampling::bilinear, Resampling::bicubic}) {
    CHECK(identical(data::resize_image(image, {11, 19}, interpolation), image));
    for (const Size2d size : {Size2d(4, 6), Size2d(23, 7), Size2d(1, 31)}) {
      const Tensor narrowed = reference_resampling(image, size.width, interpolation);
      const Tensor expected =
          transpose(reference_resampling(transpose(narrowed, 1, 2), size.height, interpolation), 1, 2);
      const Tensor errors = abs(cast(data::resize_image(image, size, interpolation), DType::f32) - expected);
      // Fixed point may break a tie the other way.
      CHECK(amax(errors).item() <= 1);
      CHECK(mean(errors).item() < 0.02);
    }
  }
}

TEST_CASE("each crop mode fits the image in its own way") {
  const Tensor image = randint(0, 256, {3, 20, 33}, {DType::u8});
  const auto part = [&](Size2d resized, Size2d start, Size2d size) {
    const Tensor whole = data::resize_image(image, resized, Resampling::bicubic);
    return slice(slice(whole, 1, start.height, start.height + size.height), 2, start.width,
                 start.width + size.width);
  };
  // The longer side is rounded down, and half of an odd surplus to even.
  CHECK(identical(data::resize_and_crop(image, 8, {.crop_pct = 0.7}), part({11, 18}, {2, 5}, 8)));
  CHECK(identical(data::resize_and_crop(image, 8, {.crop_pct = 0.6}), part({13, 21}, {2, 6}, 8)));
  CHECK(identical(data::resize_and_crop(image, {12, 6}, {.crop_pct = 1}), part({12, 20}, {0, 7}, {12, 6})));
  CHECK(identical(data::resize_and_crop(image, 8, {0.8, CropMode::squash}), part(10, 1, 8)));

  const Tensor line = grey_image({10, 20, 30, 40}, {1, 4});
  CHECK(data::resize_and_crop(line, 4, {.crop_pct = 1, .crop_mode = CropMode::border, .fill = {7}})
            .to_vector() == Floats{7, 7, 7, 7, 10, 20, 30, 40, 7, 7, 7, 7, 7, 7, 7, 7});
  const Tensor sliver = broadcast_to(grey_image({9}, 1), {1, 1, data::max_image_side});
  CHECK(identical(data::resize_and_crop(sliver, 224, {}), full({1, 224, 224}, 9, {DType::u8})));

  check_error([&] { data::resize_image(zeros({3, 2, 2}), 4, Resampling::bicubic); }, "needs a u8 image");
  check_error<InputError>([&] { data::resize_and_crop(image, 0, {}); }, "sides must be from 1");
  check_error<InputError>([&] { data::resize_and_crop(image, 4, {.fill = {1, 2}}); }, "fill levels");
}

TEST_CASE("files are decoded at their own sizes and then cropped, and every bad one is named") {
  const TemporaryFolder folder;
  const auto wide = folder.write("wide.pgm", "P5 4 2 255\nabcdefgh"),
             tall = folder.write("tall.pgm", "P5 2 4 255\nabcdefgh");
  const std::vector<uint8_t> levels =
      data::read_images({wide, tall}, 1, 2, data::CenterCrop{.crop_pct = 1}).to_vector<uint8_t>();
  CHECK(std::string(levels.begin(), levels.end()) == "bcfgcdef");
  const auto empty = folder.write("empty.png", "");
  for (const char* name : {"empty.png", "absent.png"})
    check_error<InputError>(
        [&] {
          data::read_images({empty, wide, folder.path() / "absent.png"}, 3, 2, {});
        },
        name);
}
