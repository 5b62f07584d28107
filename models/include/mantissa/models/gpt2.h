#pragma once

#include "mantissa/models/language_model.h"

namespace mantissa::models {

/// The fields of Hugging Face's config.json, with its defaults, which are those of the smallest GPT-2.
struct Gpt2Config {
  int64_t vocab_size = 50257;
  int64_t n_positions = 1024;
  int64_t n_embd = 768;
  int64_t n_layer = 12;
  int64_t n_head = 12;
  std::optional<int64_t> n_inner;  ///< By default 4 * n_embd.
  std::string activation_function = "gelu_new";
  double resid_pdrop = 0.1, embd_pdrop = 0.1, attn_pdrop = 0.1;
  double layer_norm_epsilon = 1e-5;
  double initializer_range = 0.02;
  bool scale_attn_weights = true;
  bool scale_attn_by_inverse_layer_idx = false;
  bool tie_word_embeddings = true;
  SpecialTokenIds tokens;

  /// Throws an InputError that names a field that is out of range.
  void check() const;
};

std::string to_json(const Gpt2Config& config);

/// nanoGPT's model for characters on a CPU, with Tiny Shakespeare's vocabulary.
inline const Gpt2Config gpt_char_config{.vocab_size = 65,
                                        .n_positions = 64,
                                        .n_embd = 128,
                                        .n_layer = 4,
                                        .n_head = 4,
                                        .resid_pdrop = 0,
                                        .embd_pdrop = 0,
                                        .attn_pdrop = 0};

/// GPT-2 (Radford and others, 2019), with the arithmetic and parameter names of Hugging Face's
/// GPT2LMHeadModel.
class Gpt2 final : public LanguageModel {
 public:
  explicit Gpt2(const Gpt2Config& config = {});

  int64_t max_positions() const override { return config_.n_positions; }
  std::string config_json() const override { return to_json(config_); }

 private:
  struct Body;

  Tensor hidden_states(const Tensor& ids, const Tensor& positions,
                       std::vector<nn::KeyValueCache>* caches) override;
  nn::Linear& head() const override { return head_; }

  Gpt2Config config_;
  Body& body_;
  nn::Linear& head_;
};

}  // namespace mantissa::models
