#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE(
    "every image model adapts to the channels, size and classes, and refuses images that are too small") {
  for (const models::CatalogEntry& entry : models::catalog()) {
    const auto model = entry.make({.channels = 2, .size = {16, 19}, .classes = 7});
    CHECK((*model)(randn({2, 2, 16, 19})).shape() == Shape{2, 7});
    check_error<InputError>([&] { entry.make({.size = 3}); },
                            concat(entry.name, " needs images of at least"));
  }
}

TEST_CASE("the image models have their published sizes") {
  const auto count = [](const nn::ModuleBase& model) {
    int64_t total = 0;
    for (const Parameter& parameter : model.parameters()) total += parameter.numel();
    return total;
  };
  CHECK(count(models::LeNet()) == 62'006);
  CHECK(count(models::MnistCnn()) == 29'034);
  CHECK(count(models::ResNet9()) == 6'573'120);
}
