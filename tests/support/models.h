#pragma once

#include <mantissa/mantissa.h>

#include "support/checks.h"

namespace mantissa::test {

/// One weight, which multiplies the input as a linear layer does.
struct OneWeight : nn::Module<OneWeight> {
  explicit OneWeight(float value) : w(add_parameter("w", one_by_one(value))) {}
  Tensor forward(float x) const { return linear(one_by_one(x), w); }

  Parameter& w;
};

/// A module whose forward pass is any function.
struct Lambda : nn::Module<Lambda> {
  static Tensor forward(const std::function<Tensor()>& work) { return work(); }
};

/// 4 features to 3 logits, through a nested block.
struct SmallNet : nn::Module<SmallNet> {
  struct Block : nn::Module<Block> {
    nn::Linear& fc1 = add<nn::Linear>("fc1", 4, 8);
    nn::Linear& fc2 = add<nn::Linear>("fc2", 8, 8);
    Tensor forward(const Tensor& x) { return fc2(gelu(fc1(x))); }
  };

  SmallNet() { set_device(device()); }

  Block& block = add<Block>("block");
  nn::Linear& head = add<nn::Linear>("head", 8, 3);
  Tensor forward(const Tensor& x) { return head(relu(block(x))); }
  Tensor random_loss() { return cross_entropy((*this)(here(randn({6, 4}))), here(randint(0, 3, {6}))); }
};

inline models::BartConfig tiny_bart() {
  return {.vocab_size = 32,
          .d_model = 16,
          .encoder_layers = 1,
          .decoder_layers = 2,
          .encoder_attention_heads = 2,
          .decoder_attention_heads = 2,
          .encoder_ffn_dim = 24,
          .decoder_ffn_dim = 24,
          .max_position_embeddings = 32,
          .init_std = 0.2};
}

/// Ordinary tokens of tiny_bart().
inline Tensor random_tokens(const Shape& shape) { return here(randint(4, 32, shape)); }

inline std::vector<amp::Policy> every_recipe() {
  std::vector<amp::Policy> policies;
  for (const std::string& name : amp::precision_names()) {
    if (amp::Policy::named(name).recipe() != nullptr) policies.push_back(amp::Policy::named(name));
  }
  return policies;
}

inline TensorMap snapshot(TensorMap state) {
  for (auto& entry : state) entry.second = clone(entry.second);
  return state;
}

/// The names, of those in `a`, whose tensors differ.
inline std::string differing(const TensorMap& a, const TensorMap& b) {
  std::vector<std::string> names;
  for (const auto& [name, value] : a) {
    if (!b.contains(name) || !identical(value, b.at(name))) names.push_back(name);
  }
  return join(names);
}

}  // namespace mantissa::test
