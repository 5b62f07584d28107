#pragma once

#include "mantissa/nn/layers.h"

namespace mantissa::nn {

/// [batch, length, heads * depth] as [batch, heads, length, depth], without a copy.
Tensor split_heads(const Tensor& x, int64_t heads);
Tensor merge_heads(const Tensor& x);

/// Both are [batch, heads, length, depth].
struct KeysAndValues {
  Tensor keys, values;
};

/// What one attention layer remembers while a sequence is decoded. It starts empty. It keeps room to grow
/// into, so that a token costs no copy of the earlier ones, unless a tape is recording.
class KeyValueCache {
 public:
  KeyValueCache() = default;
  KeyValueCache(KeyValueCache&&) = default;
  KeyValueCache& operator=(KeyValueCache&&) = default;

  int64_t length() const { return length_; }
  /// Views, which the next change of the cache may write to.
  KeysAndValues contents() const;
  /// Gives the contents afterwards.
  KeysAndValues append(const KeysAndValues& latest);
  /// Sequence i goes on from what was sequence `rows[i]`, as a beam search needs.
  void select_rows(const std::vector<int64_t>& rows);

 private:
  KeysAndValues room_;
  int64_t length_ = 0;
};

/// What rotary_embedding() takes: [length, depth / 2] in f32.
struct RotaryAngles {
  Tensor cos, sin;
};

/// Finds the angles in f32 under any policy, as a narrow format would confuse neighbouring positions.
class RotaryPositions {
 public:
  /// The radians by which each pair turns from one position to the next. `gain` multiplies cos and sin.
  explicit RotaryPositions(const std::vector<float>& frequencies, double gain = 1)
      : frequencies_(Tensor::from(frequencies)), gain_(gain) {}

  /// For integer `positions` [length].
  RotaryAngles operator()(const Tensor& positions);

 private:
  Tensor frequencies_;
  double gain_;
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
  KeysAndValues keys_and_values(const Tensor& x, const AttentionInputs& inputs);

  int64_t heads_;
  double dropout_;
};

}  // namespace mantissa::nn
