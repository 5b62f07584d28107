#pragma once

#include <functional>

#include "functions/families.h"

// What the backward passes of several families share.

namespace mantissa::detail {

/// Gives an input that may have been broadcast its gradient: the sum of `terms` over the axes that it lacks.
void set_summed_grad(Backward& call, size_t input, const Tensor& terms);

using LinearKernel = std::function<Tensor(const Tensor&)>;

/// `kernel(x)` as a differentiable function, given the transpose of that linear map.
Tensor apply_linear(const Tensor& x, LinearKernel kernel, LinearKernel transpose);

/// The gradient of an op that is linear in its input, from its two kernels, which capture by value.
template <class ForwardKernel, class BackwardKernel>
Tensor linear_gradient(const Backward& call, ForwardKernel forward, BackwardKernel backward) {
  return call.is_recorded() ? apply_linear(call.grad(), backward, forward) : backward(call.grad());
}

}  // namespace mantissa::detail
