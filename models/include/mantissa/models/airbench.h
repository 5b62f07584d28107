#pragma once

#include "mantissa/models/classifier.h"
#include "mantissa/nn/containers.h"
#include "mantissa/nn/layers.h"

namespace mantissa::models {

/// The network of Keller Jordan's CIFAR-10 speed record (arXiv 2404.00498), in its later form for Muon.
class Airbench final : public Classifier {
 public:
  /// Images must be at least 9x9.
  explicit Airbench(const ImageProblem& problem = {});

  Tensor forward(const Tensor& images) override;
  /// Sets the frozen filters of `whiten`.
  void init_from_data(const Tensor& images) override;

  nn::Conv2d& whiten;
  nn::Sequential& layers;  ///< A GELU, and three groups of conv1, norm1, conv2 and norm2.
  nn::Linear& head;
};

}  // namespace mantissa::models
