#pragma once

#include "mantissa/models/classifier.h"
#include "mantissa/nn/containers.h"
#include "mantissa/nn/layers.h"

namespace mantissa::models {

/// Two stages of convolution, batch norm, ReLU and max pooling, and a linear layer.
class MnistCnn final : public Classifier {
 public:
  static constexpr ImageProblem mnist{.channels = 1, .size = 28};

  /// Images must be at least 4x4.
  explicit MnistCnn(const ImageProblem& problem = mnist);

  Tensor forward(const Tensor& images) override { return lin1(flatten(layer2(layer1(images)), 1)); }

  nn::Sequential& layer1;
  nn::Sequential& layer2;
  nn::Linear& lin1;
};

}  // namespace mantissa::models
