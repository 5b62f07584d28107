#include "mantissa/data/image_loader.h"

#include <algorithm>
#include <set>

#include "support/checks.h"

#include "mantissa/ops/creation.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// `count` copies of one image, each labelled with its index.
data::ImageSet copies(const std::vector<uint8_t>& pixels, Shape shape, int64_t count) {
  shape.insert(0, 1);
  const Tensor image = Tensor::from(pixels, shape);
  shape[0] = count;
  return {broadcast_to(image, shape), arange(count)};
}

std::vector<int64_t> next_epoch(data::ImageLoader& loader) {
  std::vector<Tensor> targets;
  for (const auto& batch : loader) targets.push_back(batch.targets);
  return cat(targets).to_vector<int64_t>();
}

/// Every distinct way in which the image [[1, 2], [3, 4]] comes out.
std::set<Floats> augmentations(data::ImageLoaderOptions options) {
  options.deviation = {1.0F / 255};
  options.device = device();
  std::set<Floats> seen;
  for (const auto& batch : data::ImageLoader(copies({1, 2, 3, 4}, {1, 2, 2}, 300), options))
    seen.insert(cast(batch.inputs + 0.5, DType::i64).to_vector());
  return seen;
}

}  // namespace

TEST_CASE("an epoch has every sample once, in an order that its number and the seed decide") {
  const data::ImageSet set = copies({0}, {1, 1, 1}, 50);
  data::ImageLoader loader(set, {.batch_size = 8, .seed = 1, .device = device()});
  const auto first = next_epoch(loader);
  const auto second = next_epoch(loader);
  CHECK(std::ranges::is_permutation(first, set.labels.to_vector<int64_t>()));
  CHECK(first != second);
  CHECK(data::ImageLoader(set, {.batch_size = 8, .seed = 1}).batch(1, 6).targets.to_vector<int64_t>() ==
        std::vector(second.begin() + 48, second.end()));
  data::ImageLoader reseeded(set, {.batch_size = 8, .seed = 2});
  CHECK(next_epoch(reseeded) != first);
  data::ImageLoader in_order(set, {.batch_size = 8, .shuffle = false});
  CHECK(next_epoch(in_order) == set.labels.to_vector<int64_t>());
}

TEST_CASE("pixels are normalised by channel") {
  data::ImageLoader loader(copies({0, 255, 0, 255}, {2, 1, 2}, 1),
                           {.mean = {0.5, 0}, .deviation = {0.5, 4}, .device = device()});
  CHECK(identical(loader.batch(0, 0).inputs, tensor({-1, 1, 0, 0.25}, {1, 2, 1, 2})));
}

TEST_CASE("flips and crops give each possible image and no other") {
  CHECK(augmentations({}) == std::set<Floats>{{1, 2, 3, 4}});
  CHECK(augmentations({.flip = true}) == std::set<Floats>{{1, 2, 3, 4}, {2, 1, 4, 3}});
  CHECK(augmentations({.crop_padding = 1}) == std::set<Floats>{{0, 0, 0, 1},
                                                               {0, 0, 1, 2},
                                                               {0, 0, 2, 0},
                                                               {0, 1, 0, 3},
                                                               {1, 2, 3, 4},
                                                               {2, 0, 4, 0},
                                                               {0, 3, 0, 0},
                                                               {3, 4, 0, 0},
                                                               {4, 0, 0, 0}});
  CHECK(augmentations({.flip = true, .crop_padding = 1}).size() == 18);
}

TEST_CASE("a view moves every image, and reflected edges do not repeat the outermost pixel") {
  data::ImageLoader loader(copies({1, 2, 3, 4}, {1, 1, 4}, 1),
                           {.deviation = {1.0F / 255}, .reflect_edges = true, .device = device()});
  const auto seen = [&](const ops::Placement& view) {
    return cast(loader.batch(0, 0, view).inputs + 0.5, DType::i64).to_vector();
  };
  CHECK(seen({.right = 2}) == Floats{3, 2, 1, 2});
  CHECK(seen({.down = 1, .right = -1}) == Floats{2, 3, 4, 3});
  CHECK(seen({.right = 1, .mirrored = true}) == Floats{3, 4, 3, 2});
  CHECK(seen({.right = 4}) == Floats{3, 4, 3, 2});
}

TEST_CASE("alternating flips mirror a random half, and then the other half") {
  data::ImageLoader loader(
      copies({0, 255}, {1, 1, 2}, 200),
      {.batch_size = 200, .shuffle = false, .flip = true, .alternate_flips = true, .device = device()});
  const auto mirrored = [&](int64_t epoch) { return slice(loader.batch(epoch, 0).inputs, 3, 0, 1); };
  CHECK(std::abs(mean(mirrored(0)).item() - 0.5) < 0.15);
  CHECK(identical(mirrored(1), 1 - mirrored(0)));
  CHECK(identical(mirrored(2), mirrored(0)));
}

TEST_CASE("impossible loader options are refused") {
  const auto refuses = [](const data::ImageLoaderOptions& options, const std::string& message) {
    check_error<InputError>(
        [&] {
          const data::ImageLoader loader(copies({0}, {1, 1, 1}, 1), options);
        },
        message);
  };
  refuses({.batch_size = 0}, "batch size");
  refuses({.mean = {0, 0}}, "as many means");
  refuses({.deviation = {0}}, "must be positive");
  refuses({.crop_padding = 2}, "crop padding");
}
