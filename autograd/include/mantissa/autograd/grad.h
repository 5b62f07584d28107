#pragma once

#include <concepts>
#include <vector>

#include "mantissa/autograd/parameter.h"

namespace mantissa {

/// One tensor, or several.
struct TensorList : std::vector<Tensor> {
  TensorList(const Tensor& tensor) : vector{tensor} {}
  TensorList(std::initializer_list<Tensor> tensors) : vector(tensors) {}
  TensorList(const std::vector<Tensor>& tensors) : vector(tensors) {}
  TensorList(const std::vector<Parameter>& parameters) : vector(parameters.begin(), parameters.end()) {}
};

struct GradOptions {
  /// The gradient of each output. Only an output of one element can do without.
  std::vector<Tensor> grad_outputs;
  /// Gives an undefined tensor, and not an error, for an input that no output depends on.
  bool allow_unused = false;
};

/// The gradient of the sum of `outputs` with respect to each of `inputs`, in f32. An input is a Parameter or
/// a tensor that the outputs' tape recorded. No parameter's gradient changes, and the tape stays open.
///
/// Like any function it is recorded, so a loss may depend on its results; under NoGrad it is faster, and they
/// are constants. Differentiating it through an op that has no second derivative is an error that names the
/// op.
///
/// It gives true gradients and needs no loss scale. It works in f32 where backward would use f16, and a
/// recipe scales each of its gradients by that tensor's own amax. A second derivative passes straight through
/// a recipe's rounding. Observers see the call as one op, and its derivative as ops outside any layer.
std::vector<Tensor> grad(const TensorList& outputs, const TensorList& inputs,
                         const GradOptions& options = {});

/// The same for one input.
Tensor grad(const TensorList& outputs, const std::derived_from<Tensor> auto& input,
            const GradOptions& options = {}) {
  return grad(outputs, TensorList(input), options).front();
}

/// The same values, recorded on this thread's tape even if they depend on no parameter, so that grad() can
/// take them as an input.
Tensor watch(const Tensor& x);

}  // namespace mantissa
