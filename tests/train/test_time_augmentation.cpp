#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("the last evaluation weighs the image, its diagonal shifts and their mirror images") {
  const data::ImageSet set{Tensor::from<uint8_t>({0, 1, 2, 4, 8, 16, 32, 64, 128}, {1, 1, 3, 3}),
                           Tensor::from<int64_t>({1})};
  // The logits are 0 and the top left pixel.
  const auto logits = [](const Tensor& images) {
    const Tensor corner = slice(flatten(images, 1), 1, 0, 1);
    return cat({corner * 0, corner}, 1);
  };
  train::ClassificationTask task(logits, {.train = set, .test = set},
                                 {.deviation = {1.0F / 255}, .device = device()},
                                 {.test_time_augmentation = true});
  CHECK(task.evaluate().at("test_accuracy") == 0);
  const train::Metrics metrics = task.evaluate_finally();
  // With reflected edges, either shift brings the centre to both top corners.
  CHECK(metrics.at("test_loss") == doctest::Approx(std::log1p(std::exp(-(2 * (0 + 2) + 4 * 8) / 8.0))));
  CHECK(metrics.at("test_accuracy") == 1);
  CHECK(metrics.at("test_accuracy_one_view") == 0);
}
