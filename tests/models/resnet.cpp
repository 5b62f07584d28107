#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("the ResNets have torchvision's sizes and names") {
  // Only shapes are looked at, and drawing 60 million weights would take seconds.
  nn::skip_init([] {
    CHECK(models::ResNet(34).num_parameters() == 21'797'672);
    const models::ResNet deep(50);
    CHECK(deep.num_parameters() == 25'557'032);
    const TensorMap state = deep.state_dict();
    CHECK(state.size() == 320);
    CHECK(state.at("layer1.0.downsample.0.weight").shape() == Shape{256, 64, 1, 1});
    CHECK(state.at("layer3.5.conv2.weight").shape() == Shape{256, 256, 3, 3});
    CHECK(state.at("layer4.2.bn3.running_var").shape() == Shape{2048});
  });
  check_error<InputError>([] { models::ResNet(101); }, "18, 34 or 50");
}

TEST_CASE("ResNet-18 starts from He's initialisation, and computes what its weights' names say") {
  manual_seed(0);
  models::ResNet net(18);
  CHECK(net.num_parameters() == 11'689'512);
  const TensorMap state = net.state_dict();
  CHECK(var(state.at("layer2.0.conv1.weight")).item() * (128 * 3 * 3) == doctest::Approx(2).epsilon(0.02));

  const auto unit = [&](const Tensor& x, const std::string& conv, const std::string& norm, int64_t stride) {
    const Tensor& filters = state.at(conv + ".weight");
    return batch_norm(conv2d(x, filters, {}, {.stride = stride, .padding = filters.size(2) / 2}), {}, {},
                      state.at(norm + ".weight"), state.at(norm + ".bias"), {.training = true});
  };
  const Tensor images = randn({3, 3, 40, 33});
  Tensor x = max_pool2d(relu(unit(images, "conv1", "bn1", 2)), 3, {.stride = 2, .padding = 1});
  for (int block = 0; block < 8; ++block) {
    const std::string at = concat("layer", block / 2 + 1, ".", block % 2, ".");
    const bool halves = block > 0 && block % 2 == 0;
    const Tensor y =
        unit(relu(unit(x, at + "conv1", at + "bn1", halves ? 2 : 1)), at + "conv2", at + "bn2", 1);
    x = relu(y + (halves ? unit(x, at + "downsample.0", at + "downsample.1", 2) : x));
  }
  REQUIRE(x.shape() == Shape{3, 512, 2, 2});
  CHECK(largest_difference(net(images), net.fc(flatten(avg_pool2d(x, 2), 1))) < 1e-4);
}
