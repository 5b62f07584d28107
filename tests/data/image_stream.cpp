#include <future>
#include <set>

#include "support/checks.h"

#include "mantissa/data/image_loader.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// Its red is 2 x and its green is 2 y, so a part of it says where it came from.
std::string ramp_file(int height, int width, int blue) {
  std::string file = concat("P6 ", width, " ", height, " 255\n");
  for (int pixel = 0; pixel < height * width; ++pixel)
    file += {static_cast<char>(2 * (pixel % width)), static_cast<char>(2 * (pixel / width)),
             static_cast<char>(blue)};
  return file;
}

void write_ramps(const TemporaryFolder& folder, int count, int height, int width) {
  for (int number = 0; number < count; ++number) {
    std::filesystem::create_directories(folder.path() / concat(number % 3));
    folder.write(concat(number % 3, "/", number, ".ppm"), ramp_file(height, width, number));
  }
}

}  // namespace

TEST_CASE("images that are decoded as needed give the batches of those in memory, in any order" *
          doctest::test_suite("pictures")) {
  const TemporaryFolder folder;
  write_ramps(folder, 60, 9, 13);
  folder.write("1/bad.png", "no image");
  data::ImageDataOptions options{
      .size = Size2d(6, 7), .skip_bad_images = true, .validation = {.fraction = 0.2}};
  const data::ImageData kept = data::load_images(folder.path(), options);
  options.max_decoded_bytes = 1000;
  const data::ImageData streamed = data::load_images(folder.path(), options);
  REQUIRE_FALSE(streamed.train.images.defined());
  CHECK(streamed.notes == kept.notes);
  CHECK(streamed.train.checksum().value() == kept.train.checksum().value());
  CHECK(streamed.test.checksum().value() == kept.test.checksum().value());
  CHECK(streamed.validation.value().checksum().value() == kept.validation.value().checksum().value());

  for (data::ImageLoaderOptions loading : std::vector<data::ImageLoaderOptions>{
           {.shuffle = false, .reflect_edges = true},
           {.mean = {0.5}, .flip = true, .crop_padding = 2},
           {.flip = true, .alternate_flips = true, .crop_padding = 3, .reflect_edges = true}}) {
    loading.batch_size = 5;
    loading.device = device();
    data::ImageLoader expected(kept.train, loading), loader(streamed.train, loading);
    const int64_t last = loader.batches_per_epoch() - 1;
    for (const auto& [epoch, index] : std::vector<std::pair<int64_t, int64_t>>{
             {0, 0}, {0, 1}, {0, 2}, {0, 2}, {0, 4}, {0, 3}, {0, last}, {1, 0}, {1, 1}, {2, 2}}) {
      const ops::Placement view{index % 2, -(index % 3), index == 1};
      const data::Batch batch = loader.batch(epoch, index, view), same = expected.batch(epoch, index, view);
      CHECK(identical(batch.inputs, same.inputs));
      CHECK(identical(batch.targets, same.targets));
    }
  }
}

TEST_CASE("a file that changes after loading is an error when its batch is asked for" *
          doctest::test_suite("pictures")) {
  const TemporaryFolder folder;
  write_ramps(folder, 12, 2, 2);
  const data::ImageData data = data::load_images(folder.path(), {.max_decoded_bytes = 0});
  write_ramps(folder, 12, 2, 3);
  data::ImageLoader loader(data.train, {});
  check_error<InputError>([&] { loader.batch(0, 0); }, ".ppm has changed since the data set was loaded");
}

TEST_CASE("random resized crops keep to their ranges, use a file's own pixels, and repeat" *
          doctest::test_suite("pictures")) {
  const TemporaryFolder folder;
  write_ramps(folder, 120, 100, 120);
  const data::ImageSet set = data::load_images(folder.path(), {.size = 8, .max_decoded_bytes = 0}).train;
  const data::ImageLoaderOptions loading{
      .batch_size = 120,
      .shuffle = false,
      .deviation = {2.0F / 255},
      .random_resized_crop = data::RandomResizedCrop{.scale = {0.2, 0.5}, .ratio = {1, 2}}};
  const Tensor images = data::ImageLoader(set, loading).batch(0, 0).inputs;
  std::set<double> scales, ratios, lefts;
  for (int64_t i = 0; i < set.size(); ++i) {
    const Floats values = slice(images, 0, i, i + 1).to_vector();
    // From the second pixel to the seventh is five eighths of a side.
    const double width = (values[6] - values[1]) * 8 / 5, height = (values[64 + 48] - values[64 + 8]) * 8 / 5;
    scales.insert(width * height / (100 * 120));
    ratios.insert(width / height);
    lefts.insert(values[1] - width * 1.5 / 8);
  }
  CHECK(std::abs(*scales.begin() - 0.2) < 0.03);
  CHECK(std::abs(*scales.rbegin() - 0.5) < 0.03);
  CHECK(std::abs(*ratios.begin() - 1) < 0.1);
  CHECK(std::abs(*ratios.rbegin() - 2) < 0.1);
  CHECK(*lefts.begin() < 3);
  CHECK(*lefts.rbegin() > 45);
  data::ImageLoader again(set, loading);
  CHECK_FALSE(identical(again.batch(1, 0).inputs, images));
  CHECK(identical(again.batch(0, 0).inputs, images));
}

TEST_CASE("copies of a loader that crops may run on two threads" * doctest::test_suite("pictures") *
          doctest::skip(device() != Device::cpu)) {
  const data::ImageSet set{randint(0, 256, {40, 1, 6, 6}, {DType::u8}), zeros({40}, {DType::i64})};
  const data::ImageLoader loader(set, {.batch_size = 2, .random_resized_crop = data::RandomResizedCrop()});
  const auto epoch_of = [](data::ImageLoader copy, int64_t epoch) {
    std::vector<Tensor> batches(copy.batches_per_epoch());
    for (int64_t i = 0; i < std::ssize(batches); ++i) batches[i] = copy.batch(epoch, i).inputs;
    return cat(batches);
  };
  auto other = std::async(std::launch::async, epoch_of, loader, 1);
  const Tensor first = epoch_of(loader, 0), second = other.get();
  CHECK(identical(first, epoch_of(loader, 0)));
  CHECK(identical(second, epoch_of(loader, 1)));
}

TEST_CASE("where no random crop fits, the middle is taken, from an image in memory too" *
          doctest::test_suite("pictures")) {
  const data::ImageSet strip{Tensor::from<uint8_t>({0, 1, 2, 3, 40, 5, 6, 7, 8}, {1, 1, 1, 9}),
                             Tensor::from<int64_t>({0})};
  data::ImageLoaderOptions loading{
      .deviation = {1.0F / 255},
      .random_resized_crop = data::RandomResizedCrop{.scale = {1, 1}, .ratio = {1, 1}}};
  CHECK(largest_difference(data::ImageLoader(strip, loading).batch(0, 0).inputs, full({1, 1, 1, 9}, 40)) <
        1e-4);
  loading.random_resized_crop = {.scale = {0, 1}};
  check_error<InputError>([&] { data::ImageLoader(strip, loading).batch(0, 0); }, "a crop's scale");
}
