#include "mantissa/models/mnist_cnn.h"

#include "mantissa/nn/norms.h"

namespace mantissa::models {
namespace {

struct Stage : nn::Sequential {
  Stage(int64_t in_channels, int64_t out_channels) {
    append<nn::Conv2d>(in_channels, out_channels, 5, nn::Conv2d::Options{.padding = 2});
    append<nn::BatchNorm>(out_channels, nn::BatchNorm::Options{.activation = Activation::relu});
    append<nn::MaxPool2d>(2);
  }
};

int64_t pooled_features(Size2d image) { return 32 * (image.height / 4) * (image.width / 4); }

}  // namespace

MnistCnn::MnistCnn(const ImageProblem& problem)
    : layer1(add<Stage>("layer1", problem.channels, 16)),
      layer2(add<Stage>("layer2", 16, 32)),
      lin1(add<nn::Linear>("lin1", pooled_features(require_size(problem, "mnist-cnn", 4)), problem.classes)) {
}

}  // namespace mantissa::models
