#pragma once

#include "mantissa/nn/module.h"
#include "mantissa/ops/window.h"

namespace mantissa::models {

/// The input size and the number of classes. The defaults are CIFAR-10's.
struct ImageProblem {
  int64_t channels = 3;
  Size2d size = 32;
  int64_t classes = 10;
};

/// A model from images [batch, channels, height, width] to logits [batch, classes].
class Classifier : public nn::Module<Classifier> {
 public:
  virtual Tensor forward(const Tensor& images) = 0;
  /// Data-dependent initialisation, from some normalised training images. Most models need none.
  virtual void init_from_data(const Tensor& /*images*/) {}

 protected:
  /// Gives the images' size, or throws an InputError if they are too small for the model.
  static Size2d require_size(const ImageProblem& problem, std::string_view model, Size2d least) {
    if (problem.size.height < least.height || problem.size.width < least.width)
      throw InputError(model, " needs images of at least ", least, ", but these are ", problem.size);
    return problem.size;
  }
};

}  // namespace mantissa::models
