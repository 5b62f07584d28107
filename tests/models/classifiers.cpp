#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE(
    "every image model adapts to the channels, size and classes, and refuses images that are too small") {
  for (const models::CatalogEntry& entry : models::catalog()) {
    // The shape does not depend on the weights, which the ResNets would take seconds to draw.
    nn::skip_init([&] {
      const auto model = entry.make({.channels = 2, .size = {16, 19}, .classes = 7});
      CHECK((*model)(randn({2, 2, 16, 19})).shape() == Shape{2, 7});
    });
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
  CHECK(count(models::Airbench()) == 1'972'792);
}

TEST_CASE(
    "airbench's first layer whitens the images that initialised it, and its convolutions start as the "
    "identity") {
  manual_seed(0);
  models::Airbench net({.channels = 2, .size = 9});
  // Neighbouring pixels and channels are correlated, and the mean is not zero.
  const Tensor images =
      4 * avg_pool2d(randn({300, 2, 10, 10}) + randn({300, 1, 10, 10}), 2, {.stride = 1}) + 1;
  net.init_from_data(images);
  const Tensor outputs = flatten(transpose(conv2d(images, net.whiten.weight, {}), 0, 1), 1);
  const Tensor first = slice(outputs, 0, 0, 8);
  CHECK(largest_difference(first, -slice(outputs, 0, 8, 16)) < 1e-5);
  const Tensor identity = cast(unsqueeze(arange(8), 1) == arange(8), DType::f32);
  CHECK(largest_difference(matmul(first, transpose(first, 0, 1)) / first.size(1), identity) < 2e-3);

  const Tensor x = randn({1, 16, 4, 4});
  const Tensor filters = net.state_dict().at("layers.1.conv1.weight");
  CHECK(identical(slice(conv2d(x, filters, {}, {.padding = 1}), 1, 0, 16), x));
}
