#include "mantissa/ops/softmax.h"

#include "backend.h"

#include "mantissa/core/error.h"

namespace mantissa::ops {

MANTISSA_KERNEL(softmax, void(SoftmaxKind kind, const Tensor& input, int axis, Tensor& result))
MANTISSA_KERNEL(softmax_backward,
                void(SoftmaxKind kind, const Tensor& grad, const Tensor& output, int axis, Tensor& result))
MANTISSA_KERNEL(classification_loss, void(const Classification& problem, RowLosses& result))
MANTISSA_KERNEL(classification_loss_backward, void(const Classification& problem, const Tensor& normalisers,
                                                   const Tensor& grad, Tensor& result))

Tensor softmax(SoftmaxKind kind, const Tensor& input, int axis) {
  Tensor result = Tensor::empty_like(input, input.dtype());
  if (input.numel() > 0) softmax_kernel(input.device())(kind, input, axis, result);
  return result;
}

Tensor softmax_backward(SoftmaxKind kind, const Tensor& grad, const Tensor& output, int axis) {
  Tensor result = Tensor::empty_like(output, output.dtype());
  if (output.numel() > 0) softmax_backward_kernel(output.device())(kind, grad, output, axis, result);
  return result;
}

void throw_bad_target(int64_t target, int64_t position, int64_t classes) {
  throw InputError("the target ", target, " at position ", position, " is not one of the ", classes,
                   " classes");
}

RowLosses classification_loss(const Classification& problem) {
  const TensorOptions options{DType::f32, problem.scores.device()};
  RowLosses result{Tensor::empty(problem.targets.shape(), options),
                   Tensor::empty(problem.targets.shape(), options)};
  if (problem.targets.numel() > 0) classification_loss_kernel(problem.scores.device())(problem, result);
  return result;
}

Tensor classification_loss_backward(const Classification& problem, const Tensor& normalisers,
                                    const Tensor& grad) {
  Tensor result = Tensor::empty_like(problem.scores, problem.scores.dtype());
  if (result.numel() > 0)
    classification_loss_backward_kernel(result.device())(problem, normalisers, grad, result);
  return result;
}

}  // namespace mantissa::ops
