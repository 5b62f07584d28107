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
  /// Broadcasts like the mask, and is added to the scaled scores in f32. Minus infinity hides a key.
  Tensor bias;
};

/// softmax(query key^T scale) value, for [..., queries, depth], [..., keys, depth] and [..., keys, width]
/// with the same leading axes. The last of those, the heads, may be a whole number of times longer for the
/// queries: each run of that many then shares one head of keys and values.
///
/// Scores and weights are f32, though a GPU may round the weights to the 16 bits of the values that they mix.
/// A query that sees no key gives zeros and passes no gradient.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options = {});

/// Rotary positions (Su and others, 2021), paired as in Llama: element i of the last axis of `x` and element
/// i + depth / 2 are the coordinates of a point, which is turned by an angle. `cos` and `sin` of the angles
/// broadcast to [..., length, depth / 2], and stay in f32.
Tensor rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin);

}  // namespace mantissa
