#include "mantissa/models/lenet.h"

namespace mantissa::models {
namespace {

constexpr nn::Conv2d::Options conv_relu{.activation = Activation::relu};
constexpr nn::Linear::Options linear_relu{.activation = Activation::relu};

int64_t flattened_features(Size2d image) {
  const auto after_both_stages = [](int64_t side) { return ((side - 4) / 2 - 4) / 2; };
  return 16 * after_both_stages(image.height) * after_both_stages(image.width);
}

}  // namespace

LeNet::LeNet(const ImageProblem& problem)
    : conv1(add<nn::Conv2d>("conv1", problem.channels, 6, 5, conv_relu)),
      conv2(add<nn::Conv2d>("conv2", 6, 16, 5, conv_relu)),
      fc1(add<nn::Linear>("fc1", flattened_features(require_size(problem, "lenet", 16)), 120, linear_relu)),
      fc2(add<nn::Linear>("fc2", 120, 84, linear_relu)),
      fc3(add<nn::Linear>("fc3", 84, problem.classes)) {}

Tensor LeNet::forward(const Tensor& images) {
  Tensor x = max_pool2d(conv1(images), 2);
  x = max_pool2d(conv2(x), 2);
  return fc3(fc2(fc1(flatten(x, 1))));
}

}  // namespace mantissa::models
