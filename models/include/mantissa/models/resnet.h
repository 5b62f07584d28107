#pragma once

#include "mantissa/models/classifier.h"
#include "mantissa/nn/containers.h"
#include "mantissa/nn/layers.h"
#include "mantissa/nn/norms.h"

namespace mantissa::models {

/// The residual networks of He, Zhang, Ren and Sun (2016), as torchvision and timm build and name them.
class ResNet final : public Classifier {
 public:
  static constexpr ImageProblem imagenet{.channels = 3, .size = 224, .classes = 1000};

  /// `depth` is 18, 34 or 50. Images must be at least 7x7.
  explicit ResNet(int64_t depth, const ImageProblem& problem = imagenet);

  Tensor forward(const Tensor& images) override { return fc(mean(forward_features(images), {2, 3})); }
  /// The last stage's output, before pooling: [batch, 512 or 2048, height / 32, width / 32], rounded up.
  Tensor forward_features(const Tensor& images);

  nn::Conv2d& conv1;
  nn::BatchNorm& bn1;
  nn::Sequential& layer1;
  nn::Sequential& layer2;
  nn::Sequential& layer3;
  nn::Sequential& layer4;
  nn::Linear& fc;
};

}  // namespace mantissa::models
