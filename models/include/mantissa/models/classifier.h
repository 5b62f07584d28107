#pragma once

#include "mantissa/nn/module.h"
#include "mantissa/ops/window.h"

namespace mantissa::models {

/// What an image model adapts to. The defaults are CIFAR-10's.
struct ImageProblem {
  int64_t channels = 3;
  Size2d size = 32;
  int64_t classes = 10;
};

/// A model from images [batch, channels, height, width] to logits [batch, classes].
class Classifier : public nn::Module<Classifier> {
 public:
  virtual Tensor forward(const Tensor& images) = 0;
};

}  // namespace mantissa::models
