#pragma once

#include <memory>

#include "mantissa/core/tensor.h"

namespace mantissa {

/// Records, while it lives, the ops on this thread that depend on a Parameter. Without a tape nothing is
/// recorded.
///
///     Tape tape;
///     tape.backward(mse_loss(net(x), y));
///
/// A tape serves one backward pass, which any thread may run. After it, the recorded tensors are plain
/// constants.
class Tape {
 public:
  Tape();
  ~Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  /// Adds the gradient of `loss`, which has one element, to each parameter's. If it throws, no gradient has
  /// changed.
  void backward(const Tensor& loss);
  /// The same for an output of any shape, given its gradient.
  void backward(const Tensor& output, const Tensor& grad);
  /// As above, where `grad` is `scale` times the true one. The parameters remember that, and undo it when
  /// asked.
  void backward_scaled(const Tensor& output, const Tensor& grad, const Tensor& scale);

 private:
  std::shared_ptr<detail::Recording> recording_;
  detail::Recording* outer_;
};

/// Throws unless `loss` has one element.
void require_scalar_loss(const Tensor& loss);

/// Pauses this thread's tape for the guard's lifetime.
class NoGrad {
 public:
  NoGrad();
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  detail::Recording* outer_;
};

}  // namespace mantissa
