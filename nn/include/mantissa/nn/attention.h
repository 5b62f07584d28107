#pragma once

#include "mantissa/nn/layers.h"

namespace mantissa::nn {

/// What one attention layer remembers while a sequence is decoded. It starts empty.
struct KeyValueCache {
  Tensor keys, values;  ///< [batch, heads, length, depth].
};

struct AttentionInputs {
  /// [batch, length, width], for cross attention. Undefined, the layer attends to its own input.
  Tensor context;
  /// Booleans [batch, keys], false at padding.
  Tensor key_mask;
  bool causal = false;
  /// Gains the keys of each call's input, or holds those of a context from the first call on.
  KeyValueCache* cache = nullptr;
};

/// Multi-head attention on [batch, length, width], with the parameter names of Hugging Face's models.
class Attention : public Module<Attention> {
 public:
  Attention(int64_t width, int64_t heads, double dropout = 0);

  Tensor forward(const Tensor& x, const AttentionInputs& inputs = {});
  std::string extra_repr() const override;

  Linear& q_proj;
  Linear& k_proj;
  Linear& v_proj;
  Linear& out_proj;

 private:
  Tensor split_heads(const Tensor& x) const;
  KeyValueCache keys_and_values(const Tensor& x, const AttentionInputs& inputs);

  int64_t heads_;
  double dropout_;
};

}  // namespace mantissa::nn
