#include "mantissa/ops/softmax.h"

#include "backend.h"

#include "mantissa/core/error.h"

namespace mantissa::ops {

Tensor softmax(SoftmaxKind kind, const Tensor& input, int axis) {
  Tensor result = Tensor::empty_like(input, input.dtype());
  if (input.numel() > 0) backend(input).softmax(kind, input, axis, result);
  return result;
}

Tensor softmax_backward(SoftmaxKind kind, const Tensor& grad, const Tensor& output, int axis) {
  Tensor result = Tensor::empty_like(output, output.dtype());
  if (output.numel() > 0) backend(output).softmax_backward(kind, grad, output, axis, result);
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
  if (problem.targets.numel() > 0) backend(problem.scores).classification_loss(problem, result);
  return result;
}

Tensor classification_loss_backward(const Classification& problem, const Tensor& grad) {
  Tensor result = Tensor::empty_like(problem.scores, problem.scores.dtype());
  if (result.numel() > 0) backend(result).classification_loss_backward(problem, grad, result);
  return result;
}

}  // namespace mantissa::ops
