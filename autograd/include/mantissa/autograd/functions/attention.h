#pragma once

#include <optional>

#include "mantissa/core/tensor.h"

namespace mantissa {

struct AttentionOptions {
  /// Booleans that broadcast to [..., queries, keys], true where a query may see a key.
  Tensor mask;
  /// A query sees no later key. The last query is as late as the last key, so earlier keys may come from a
  /// cache.
  bool causal = false;
  double dropout = 0;           ///< Of the weights.
  std::optional<double> scale;  ///< By default one over the square root of the depth.
};

/// softmax(query key^T scale) value, for [..., queries, depth], [..., keys, depth] and [..., keys, width]
/// with the same leading axes. Scores and weights are f32, though a GPU may round the weights to the 16 bits
/// of the values that they mix. A query that sees no key gives zeros and passes no gradient.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options = {});

}  // namespace mantissa
