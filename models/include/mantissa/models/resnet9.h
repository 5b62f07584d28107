#pragma once

#include "mantissa/models/classifier.h"
#include "mantissa/nn/containers.h"
#include "mantissa/nn/layers.h"

namespace mantissa::models {

/// David Page's nine-layer residual network for CIFAR-10 ("How to Train Your ResNet", 2018).
class ResNet9 final : public Classifier {
 public:
  /// Images must be at least 8x8.
  explicit ResNet9(const ImageProblem& problem = {});

  Tensor forward(const Tensor& images) override;

  // Each conv is a convolution, a batch norm and a ReLU, and each res is two such units.
  nn::Sequential& conv1;
  nn::Sequential& conv2;
  nn::Sequential& res1;
  nn::Sequential& conv3;
  nn::Sequential& conv4;
  nn::Sequential& res2;
  nn::Linear& classifier;
};

}  // namespace mantissa::models
