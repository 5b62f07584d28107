#pragma once

#include "mantissa/models/language_model.h"

namespace mantissa::models {

/// How rotary positions are stretched over a longer context than a model was first trained on.
struct RopeScaling {
  /// "default", "linear", "llama3", "yarn", or "dynamic", which changes nothing within the model's positions.
  std::string rope_type = "default";
  double factor = 1;
  std::optional<int64_t> original_max_position_embeddings;  ///< By default the model's present number.
  double low_freq_factor = 1, high_freq_factor = 4;         ///< For llama3.
  double beta_fast = 32, beta_slow = 1;                     ///< For YaRN, as the next is.
  std::optional<double> attention_factor;
};

/// The fields of Hugging Face's config.json, with its defaults, which are those of Llama 7B.
struct LlamaConfig {
  int64_t vocab_size = 32000;
  int64_t hidden_size = 4096;
  int64_t intermediate_size = 11008;
  int64_t num_hidden_layers = 32;
  int64_t num_attention_heads = 32;
  std::optional<int64_t> num_key_value_heads;  ///< By default as many.
  std::optional<int64_t> head_dim;             ///< By default hidden_size / num_attention_heads.
  std::string hidden_act = "silu";
  int64_t max_position_embeddings = 2048;
  double initializer_range = 0.02;
  double rms_norm_eps = 1e-6;
  double rope_theta = 10000;
  RopeScaling rope_scaling;
  double attention_dropout = 0;
  bool attention_bias = false, mlp_bias = false;
  bool tie_word_embeddings = false;
  SpecialTokenIds tokens;

  int64_t key_heads() const { return num_key_value_heads.value_or(num_attention_heads); }
  int64_t depth() const { return head_dim.value_or(hidden_size / num_attention_heads); }
  nn::RotaryPositions rotary_positions() const;
  /// Throws an InputError that names a field that is out of range.
  void check() const;
};

std::string to_json(const LlamaConfig& config);

/// The benchmark's, and the one that train_gpt trains unless it is given another.
inline const LlamaConfig small_llama_config{.vocab_size = 8000,
                                            .hidden_size = 384,
                                            .intermediate_size = 1024,
                                            .num_hidden_layers = 4,
                                            .num_attention_heads = 6,
                                            .num_key_value_heads = 2,
                                            .max_position_embeddings = 512};

/// Llama (Touvron and others, 2023), with the arithmetic and parameter names of Hugging Face's
/// LlamaForCausalLM.
class Llama final : public LanguageModel {
 public:
  explicit Llama(const LlamaConfig& config);

  int64_t max_positions() const override;
  std::string config_json() const override { return to_json(config_); }

 private:
  struct Body;

  Tensor hidden_states(const Tensor& ids, const Tensor& positions,
                       std::vector<nn::KeyValueCache>* caches) override;
  nn::Linear& head() const override { return head_; }

  LlamaConfig config_;
  Body& body_;
  nn::Linear& head_;
};

}  // namespace mantissa::models
