#include "mantissa/models/resnet9.h"

#include "mantissa/nn/norms.h"

namespace mantissa::models {
namespace {

struct Unit : nn::Sequential {
  Unit(int64_t in_channels, int64_t out_channels) {
    append<nn::Conv2d>(in_channels, out_channels, 3, nn::Conv2d::Options{.padding = 1, .bias = false});
    append<nn::BatchNorm>(out_channels, nn::BatchNorm::Options{.activation = Activation::relu});
  }
};

struct UnitPair : nn::Sequential {
  explicit UnitPair(int64_t channels) {
    append<Unit>(channels, channels);
    append<Unit>(channels, channels);
  }
};

}  // namespace

ResNet9::ResNet9(const ImageProblem& problem)
    : conv1(add<Unit>("conv1", problem.channels, 64)),
      conv2(add<Unit>("conv2", 64, 128)),
      res1(add<UnitPair>("res1", 128)),
      conv3(add<Unit>("conv3", 128, 256)),
      conv4(add<Unit>("conv4", 256, 512)),
      res2(add<UnitPair>("res2", 512)),
      classifier(add<nn::Linear>("classifier", 512, problem.classes, nn::Linear::Options{.bias = false})) {
  require_size(problem, "resnet9", 8);
}

Tensor ResNet9::forward(const Tensor& images) {
  Tensor x = max_pool2d(conv2(conv1(images)), 2);
  x = x + res1(x);
  x = max_pool2d(conv4(max_pool2d(conv3(x), 2)), 2);
  x = x + res2(x);
  return classifier(flatten(max_pool2d(x, {x.size(2), x.size(3)}), 1)) * 0.125;
}

}  // namespace mantissa::models
