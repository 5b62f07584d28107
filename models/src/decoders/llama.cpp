#include "mantissa/models/llama.h"

#include "mantissa/nn/containers.h"
#include "mantissa/nn/norms.h"

namespace mantissa::models {
namespace llama {

struct Attention : nn::Module<Attention> {
  explicit Attention(const LlamaConfig& given) : config(given) {}

  Tensor forward(const Tensor& x, const nn::RotaryAngles& angles, nn::KeyValueCache* cache) {
    const auto turned = [&](const Tensor& heads) { return rotary_embedding(heads, angles.cos, angles.sin); };
    const Tensor queries = turned(nn::split_heads(q_proj(x), config.num_attention_heads));
    nn::KeysAndValues seen{turned(nn::split_heads(k_proj(x), config.key_heads())),
                           nn::split_heads(v_proj(x), config.key_heads())};
    if (cache != nullptr) seen = cache->append(seen);
    return o_proj(nn::merge_heads(
        attention(queries, seen.keys, seen.values,
                  {.causal = true, .dropout = is_training() ? config.attention_dropout : 0})));
  }

  const LlamaConfig& config;
  int64_t query_width = config.num_attention_heads * config.depth();
  int64_t key_width = config.key_heads() * config.depth();
  nn::LinearOptions options{.bias = config.attention_bias};
  nn::Linear& q_proj = add<nn::Linear>("q_proj", config.hidden_size, query_width, options);
  nn::Linear& k_proj = add<nn::Linear>("k_proj", config.hidden_size, key_width, options);
  nn::Linear& v_proj = add<nn::Linear>("v_proj", config.hidden_size, key_width, options);
  nn::Linear& o_proj = add<nn::Linear>("o_proj", query_width, config.hidden_size, options);
};

struct Mlp : nn::Module<Mlp> {
  explicit Mlp(const LlamaConfig& given) : config(given) {}

  Tensor forward(const Tensor& x) {
    const Tensor gate = gate_proj(x), up = up_proj(x);
    return down_proj(activate(gate) * up);
  }

  const LlamaConfig& config;
  ActivationFunction activate = find_activation(config.hidden_act);
  nn::LinearOptions options{.bias = config.mlp_bias};
  nn::Linear& gate_proj = add<nn::Linear>("gate_proj", config.hidden_size, config.intermediate_size, options);
  nn::Linear& up_proj = add<nn::Linear>("up_proj", config.hidden_size, config.intermediate_size, options);
  nn::Linear& down_proj = add<nn::Linear>("down_proj", config.intermediate_size, config.hidden_size, options);
};

struct Layer : nn::Module<Layer> {
  explicit Layer(const LlamaConfig& given) : config(given) {}

  Tensor forward(Tensor x, const nn::RotaryAngles& angles, nn::KeyValueCache* cache) {
    x = x + self_attn(input_layernorm(x), angles, cache);
    return x + mlp(post_attention_layernorm(x));
  }

  const LlamaConfig& config;
  nn::RMSNormOptions norm_options{.eps = config.rms_norm_eps};
  nn::RMSNorm& input_layernorm = add<nn::RMSNorm>("input_layernorm", config.hidden_size, norm_options);
  Attention& self_attn = add<Attention>("self_attn", config);
  nn::RMSNorm& post_attention_layernorm =
      add<nn::RMSNorm>("post_attention_layernorm", config.hidden_size, norm_options);
  Mlp& mlp = add<Mlp>("mlp", config);
};

}  // namespace llama

struct Llama::Body : nn::Module<Body> {
  explicit Body(const LlamaConfig& given) : config(given) {}

  Tensor forward(const Tensor& ids, const Tensor& positions, std::vector<nn::KeyValueCache>* caches) {
    const nn::RotaryAngles angles = rotary(positions);
    Tensor x = embed_tokens(ids);
    if (caches != nullptr) caches->resize(layers.size());
    for (size_t i = 0; i < layers.size(); ++i)
      x = layers[i](x, angles, caches != nullptr ? &(*caches)[i] : nullptr);
    return norm(x);
  }

  const LlamaConfig& config;
  nn::RotaryPositions rotary = config.rotary_positions();
  nn::Embedding& embed_tokens =
      add<nn::Embedding>("embed_tokens", Parameter(zeros({config.vocab_size, config.hidden_size})),
                         EmbeddingOptions{config.tokens.pad});
  nn::ModuleList<llama::Layer>& layers =
      add<nn::ModuleList<llama::Layer>>("layers", config.num_hidden_layers, config);
  nn::RMSNorm& norm =
      add<nn::RMSNorm>("norm", config.hidden_size, nn::RMSNormOptions{.eps = config.rms_norm_eps});
};

Llama::Llama(const LlamaConfig& config)
    : config_((config.check(), config)),
      body_(add<Body>("model", config_)),
      head_(add<nn::Linear>(head_layer, config.tie_word_embeddings
                                            ? body_.embed_tokens.weight
                                            : Parameter(zeros_like(body_.embed_tokens.weight)))) {
  generation.eos_token_ids = config.tokens.eos;
  initialize([&](const std::string& /*name*/) { return config.initializer_range; });
}

Tensor Llama::hidden_states(const Tensor& ids, const Tensor& positions,
                            std::vector<nn::KeyValueCache>* caches) {
  return body_(ids, positions, caches);
}

}  // namespace mantissa::models
