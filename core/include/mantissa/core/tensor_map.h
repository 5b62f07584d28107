#pragma once

#include <map>
#include <string>

#include "mantissa/core/scope.h"
#include "mantissa/core/tensor.h"

namespace mantissa {

/// Tensors by name, as a model's state and a weights file are.
using TensorMap = std::map<std::string, Tensor>;

/// Adds each of `part` to `all`, as `prefix.name`.
inline void add_prefixed(TensorMap& all, const std::string& prefix, const TensorMap& part) {
  for (const auto& [name, tensor] : part) all[child_path(prefix, name)] = tensor;
}

}  // namespace mantissa
