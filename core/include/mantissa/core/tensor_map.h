#pragma once

#include <map>
#include <string>

#include "mantissa/core/tensor.h"

namespace mantissa {

/// Tensors by name, as a model's state and a weights file are.
using TensorMap = std::map<std::string, Tensor>;

}  // namespace mantissa
