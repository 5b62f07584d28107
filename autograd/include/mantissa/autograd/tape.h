#pragma once

#include <exception>
#include <memory>

#include "mantissa/core/guard_stack.h"
#include "mantissa/core/tensor.h"

namespace mantissa {

class Journal;

/// Records, while it lives, the ops on this thread that depend on a Parameter. Without a tape nothing is
/// recorded.
///
///     Tape tape;
///     tape.backward(mse_loss(net(x), y));
///
/// A tape serves one backward pass, which any thread may run. After it, the recorded tensors are plain
/// constants. Of several tapes on one thread, the latest that has yet to be used records.
///
/// Backward throws if the loss depends on parameters along a path that the tape could not see: through
/// another thread, a hook, or Parameter::grad(). detach() or NoGrad says that such a tensor is meant to be a
/// constant.
class Tape {
 public:
  Tape();
  /// If an exception ends the tape before its backward pass is done, the buffers are put back.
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

  /// For the library's layers, before the backward pass.
  Journal& journal() const;
  /// How many terms `loss` averages, as one f32, or undefined if it is no mean. If it adds up several, those
  /// of loss functions count before other means, and those of the weights alone count last.
  Tensor averaged_terms(const Tensor& loss) const;

 private:
  std::shared_ptr<detail::Recording> recording_;
  GuardStack<detail::Recording*>::Guard guard_;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

/// Throws unless `loss` has one element.
void require_scalar_loss(const Tensor& loss);

/// Whether a tape is recording this thread's ops.
bool is_grad_enabled();

/// Pauses this thread's tape for the guard's lifetime.
class NoGrad {
 public:
  NoGrad();

 private:
  GuardStack<detail::Recording*>::Guard guard_;
};

}  // namespace mantissa
