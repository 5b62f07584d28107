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
  /// Multiplies every tolerance.
  double slack = 1;
};

/// Tests a function, usually one op of your own, near `inputs`, and throws an Error that names the first
/// fault:
///
/// - in f32 on the CPU, its result against the reference, and each input's gradient against finite
/// differences;
/// - on each device and in f32, bf16 and f16, from packed and from strided inputs, its result and gradients
/// against
///   those, each gradient when asked for alone too;
/// - that it writes to no input.
///
/// Choose small inputs of order 1, further than 0.02 from any kink. Gives the settings that passed, as "cpu
/// bf16".
std::vector<std::string> check_op(const TensorFunction& function, const std::vector<Tensor>& inputs,
                                  const CheckOptions& options = {});

}  // namespace mantissa
