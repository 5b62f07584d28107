#pragma once

#include <functional>
#include <string>
#include <vector>

#include "mantissa/core/tensor.h"

namespace mantissa {

using TensorFunction = std::function<Tensor(const std::vector<Tensor>& inputs)>;

struct CheckOptions {
  /// The same result by other means, such as built-in functions. It is given f32 tensors on the CPU.
  TensorFunction reference;
  /// By default all that are available.
  std::vector<Device> devices;
  /// The positions of floating inputs that take no gradient.
  std::vector<size_t> constants;
  /// Whether a floating result must have the dtype of the floating inputs.
  bool keeps_dtype = true;
  /// Multiplies every tolerance.
  double slack = 1;
};

/// Tests a function, usually one op of your own, near `inputs`. It throws an Error that names the first fault
/// in:
///
/// - its result against the reference, and its gradients against finite differences, in f32 on the CPU;
/// - the same against those, on each device, in f32, bf16 and f16, and from packed and from strided inputs;
/// - each gradient when it is asked for alone;
/// - leaving its inputs as they were.
///
/// Choose small inputs of order 1, further than 0.02 from any kink. Gives the settings that passed.
std::vector<std::string> check_op(const TensorFunction& function, const std::vector<Tensor>& inputs,
                                  const CheckOptions& options = {});

}  // namespace mantissa
