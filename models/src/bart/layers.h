#pragma once

#include <cmath>

#include "mantissa/models/bart.h"
#include "mantissa/nn/attention.h"
#include "mantissa/nn/containers.h"
#include "mantissa/nn/norms.h"

// Each block adds its output to its input, and a layer norm follows.

namespace mantissa::models::bart {

/// What the decoder attends to. For the encoder it has only the mask.
struct Source {
  Tensor states, mask;
};

struct LayerCache {
  nn::KeyValueCache own, of_source;
};

enum class Side : uint8_t { encoder, decoder };

class Layer : public nn::Module<Layer> {
 public:
  Layer(const BartConfig& config, Side side) : config_(config), is_decoder_(side == Side::decoder) {}

  /// `cache` may be null.
  Tensor forward(Tensor x, const Source& source, LayerCache* cache) {
    const nn::AttentionInputs own{.key_mask = is_decoder_ ? Tensor() : source.mask,
                                  .causal = is_decoder_,
                                  .cache = cache != nullptr ? &cache->own : nullptr};
    x = self_norm_(x + drop(self_attention_(x, own), config_.dropout));
    if (is_decoder_) {
      const nn::AttentionInputs across{.context = source.states,
                                       .key_mask = source.mask,
                                       .cache = cache != nullptr ? &cache->of_source : nullptr};
      x = (*cross_norm_)(x + drop((*cross_attention_)(x, across), config_.dropout));
    }
    const Tensor hidden = config_.activation_function == "gelu" ? gelu(fc1_(x)) : relu(fc1_(x));
    return final_norm_(x + drop(fc2_(drop(hidden, config_.activation_dropout)), config_.dropout));
  }

 private:
  Tensor drop(const Tensor& x, double probability) const { return dropout(x, probability, is_training()); }
  nn::LayerNorm& add_norm(const std::string& name) { return add<nn::LayerNorm>(name, config_.d_model); }
  nn::Attention& add_attention(const std::string& name) {
    return add<nn::Attention>(name, config_.d_model,
                              is_decoder_ ? config_.decoder_attention_heads : config_.encoder_attention_heads,
                              config_.attention_dropout);
  }

  const BartConfig& config_;
  bool is_decoder_;
  int64_t hidden_width_ = is_decoder_ ? config_.decoder_ffn_dim : config_.encoder_ffn_dim;
  nn::Attention& self_attention_ = add_attention("self_attn");
  nn::LayerNorm& self_norm_ = add_norm("self_attn_layer_norm");
  nn::Attention* cross_attention_ = is_decoder_ ? &add_attention("encoder_attn") : nullptr;
  nn::LayerNorm* cross_norm_ = is_decoder_ ? &add_norm("encoder_attn_layer_norm") : nullptr;
  nn::Linear& fc1_ = add<nn::Linear>("fc1", config_.d_model, hidden_width_);
  nn::Linear& fc2_ = add<nn::Linear>("fc2", hidden_width_, config_.d_model);
  nn::LayerNorm& final_norm_ = add_norm("final_layer_norm");
};

/// The encoder or the decoder.
class Stack : public nn::Module<Stack> {
 public:
  /// What the decoder remembers of the tokens that it has seen.
  struct Cache {
    int64_t length = 0;
    std::vector<LayerCache> layers;
  };

  Stack(const BartConfig& config, Side side, const Parameter& table)
      : config_(config),
        tokens_(add<nn::Embedding>("embed_tokens", table, EmbeddingOptions{config.pad_token_id})),
        positions_(add<nn::Embedding>("embed_positions", config.max_position_embeddings + position_offset,
                                      config.d_model)),
        norm_(add<nn::LayerNorm>("layernorm_embedding", config.d_model)),
        layers_(add<nn::ModuleList<Layer>>(
            "layers", side == Side::encoder ? config.encoder_layers : config.decoder_layers, config, side)) {}

  Tensor forward(const Tensor& ids, const Source& source, Cache* cache = nullptr) {
    if (ids.rank() != 2)
      throw Error("bart: token ids must be [batch, length], but their shape is ", ids.shape());
    const int64_t start = cache != nullptr ? std::exchange(cache->length, cache->length + ids.size(1)) : 0;
    if (start + ids.size(1) > config_.max_position_embeddings)
      throw InputError("bart: a sequence of ", start + ids.size(1), " tokens is longer than the model's ",
                       config_.max_position_embeddings, " positions");

    Tensor x = tokens_(ids);
    if (config_.scale_embedding) x = x * std::sqrt(config_.d_model);
    x = x + positions_(arange(ids.size(1), {DType::i64, ids.device()}) + (start + position_offset));
    x = dropout(norm_(x), config_.dropout, is_training());
    if (cache != nullptr) cache->layers.resize(layers_.size());
    for (size_t i = 0; i < layers_.size(); ++i)
      x = layers_[i](x, source, cache != nullptr ? &cache->layers[i] : nullptr);
    return x;
  }

 private:
  static constexpr int64_t position_offset =
      2;  // The published tables keep their first two rows for padding.

  const BartConfig& config_;
  nn::Embedding& tokens_;
  nn::Embedding& positions_;
  nn::LayerNorm& norm_;
  nn::ModuleList<Layer>& layers_;
};

}  // namespace mantissa::models::bart
