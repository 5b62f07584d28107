#pragma once

#include <optional>

#include "mantissa/core/tensor.h"

namespace mantissa {

struct EmbeddingOptions {
  std::optional<int64_t> padding_idx;  ///< A row that takes no gradient.
};

/// Looks up integer `indices` of any shape in `weight` [rows, width]. One that is no row is an InputError.
Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options = {});

}  // namespace mantissa
