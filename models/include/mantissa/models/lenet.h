#pragma once

#include "mantissa/models/classifier.h"
#include "mantissa/nn/layers.h"

namespace mantissa::models {

/// LeNet-5 (LeCun, Bottou, Bengio and Haffner, 1998) with ReLU and max pooling, as PyTorch's CIFAR-10
/// tutorial has it.
class LeNet final : public Classifier {
 public:
  /// Images must be at least 16x16.
  explicit LeNet(const ImageProblem& problem = {});

  Tensor forward(const Tensor& images) override;

  nn::Conv2d& conv1;
  nn::Conv2d& conv2;
  nn::Linear& fc1;
  nn::Linear& fc2;
  nn::Linear& fc3;
};

}  // namespace mantissa::models
