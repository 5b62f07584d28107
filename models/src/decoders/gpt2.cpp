#include "mantissa/models/gpt2.h"

#include <cmath>

#include "mantissa/nn/containers.h"
#include "mantissa/nn/norms.h"

namespace mantissa::models {
namespace gpt2 {

constexpr nn::LinearOptions as_published{.transposed = true};

struct Attention : nn::Module<Attention> {
  explicit Attention(const Gpt2Config& given) : config(given) {}

  Tensor forward(const Tensor& x, double scale, nn::KeyValueCache* cache) {
    std::vector<Tensor> parts = chunk(c_attn(x), 3, -1);
    for (Tensor& part : parts) part = nn::split_heads(part, config.n_head);
    nn::KeysAndValues seen{parts[1], parts[2]};
    if (cache != nullptr) seen = cache->append(seen);
    const Tensor mixed =
        attention(parts[0], seen.keys, seen.values,
                  {.causal = true, .dropout = is_training() ? config.attn_pdrop : 0, .scale = scale});
    return dropout(c_proj(nn::merge_heads(mixed)), config.resid_pdrop, is_training());
  }

  const Gpt2Config& config;
  nn::Linear& c_attn = add<nn::Linear>("c_attn", config.n_embd, 3 * config.n_embd, as_published);
  nn::Linear& c_proj = add<nn::Linear>("c_proj", config.n_embd, config.n_embd, as_published);
};

struct Mlp : nn::Module<Mlp> {
  explicit Mlp(const Gpt2Config& given) : config(given) {}

  Tensor forward(const Tensor& x) {
    return dropout(c_proj(activate(c_fc(x))), config.resid_pdrop, is_training());
  }

  const Gpt2Config& config;
  ActivationFunction activate = find_activation(config.activation_function);
  int64_t width = config.n_inner.value_or(4 * config.n_embd);
  nn::Linear& c_fc = add<nn::Linear>("c_fc", config.n_embd, width, as_published);
  nn::Linear& c_proj = add<nn::Linear>("c_proj", width, config.n_embd, as_published);
};

struct Block : nn::Module<Block> {
  explicit Block(const Gpt2Config& given) : config(given) {}

  Tensor forward(Tensor x, double scale, nn::KeyValueCache* cache) {
    x = x + attn(ln_1(x), scale, cache);
    return x + mlp(ln_2(x));
  }

  const Gpt2Config& config;
  nn::LayerNorm::Options norm_options{.eps = config.layer_norm_epsilon};
  nn::LayerNorm& ln_1 = add<nn::LayerNorm>("ln_1", config.n_embd, norm_options);
  Attention& attn = add<Attention>("attn", config);
  nn::LayerNorm& ln_2 = add<nn::LayerNorm>("ln_2", config.n_embd, norm_options);
  Mlp& mlp = add<Mlp>("mlp", config);
};

}  // namespace gpt2

struct Gpt2::Body : nn::Module<Body> {
  explicit Body(const Gpt2Config& given) : config(given) {}

  Tensor forward(const Tensor& ids, const Tensor& positions, std::vector<nn::KeyValueCache>* caches) {
    const int64_t depth = config.n_embd / config.n_head;
    const double scale = config.scale_attn_weights ? 1 / std::sqrt(depth) : 1;
    Tensor x = dropout(wte(ids) + wpe(positions), config.embd_pdrop, is_training());
    if (caches != nullptr) caches->resize(h.size());
    for (size_t i = 0; i < h.size(); ++i) {
      x = h[i](x, config.scale_attn_by_inverse_layer_idx ? scale / static_cast<double>(i + 1) : scale,
               caches != nullptr ? &(*caches)[i] : nullptr);
    }
    return ln_f(x);
  }

  const Gpt2Config& config;
  nn::Embedding& wte = add<nn::Embedding>("wte", Parameter(zeros({config.vocab_size, config.n_embd})));
  nn::Embedding& wpe = add<nn::Embedding>("wpe", Parameter(zeros({config.n_positions, config.n_embd})));
  nn::ModuleList<gpt2::Block>& h = add<nn::ModuleList<gpt2::Block>>("h", config.n_layer, config);
  nn::LayerNorm& ln_f =
      add<nn::LayerNorm>("ln_f", config.n_embd, nn::LayerNorm::Options{.eps = config.layer_norm_epsilon});
};

Gpt2::Gpt2(const Gpt2Config& config)
    : config_((config.check(), config)),
      body_(add<Body>("transformer", config_)),
      head_(add<nn::Linear>(head_layer, config.tie_word_embeddings
                                            ? body_.wte.weight
                                            : Parameter(zeros_like(body_.wte.weight)))) {
  generation.eos_token_ids = config.tokens.eos;
  // The residual stream sums two projections from each layer.
  initialize([&](const std::string& name) {
    return config.initializer_range / (name.ends_with("c_proj.weight") ? std::sqrt(2 * config.n_layer) : 1);
  });
}

Tensor Gpt2::hidden_states(const Tensor& ids, const Tensor& positions,
                           std::vector<nn::KeyValueCache>* caches) {
  return body_(ids, positions, caches);
}

}  // namespace mantissa::models
