#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "mantissa/models/generation.h"
#include "mantissa/models/hyperparameters.h"
#include "mantissa/nn/module.h"

namespace mantissa::models {

/// The fields of Hugging Face's config.json. The defaults are the small model that train_bart trains.
struct BartConfig {
  int64_t vocab_size = 8000;
  int64_t d_model = 256;
  int64_t encoder_layers = 3, decoder_layers = 3;
  int64_t encoder_attention_heads = 4, decoder_attention_heads = 4;
  int64_t encoder_ffn_dim = 1024, decoder_ffn_dim = 1024;
  int64_t max_position_embeddings = 128;
  double dropout = 0.1, attention_dropout = 0, activation_dropout = 0;
  double encoder_layerdrop = 0, decoder_layerdrop = 0;  ///< A model with either can only be evaluated.
  double init_std = 0.02;
  std::string activation_function = "gelu";  ///< Or "relu".
  bool scale_embedding = false;
  int64_t bos_token_id = 0, pad_token_id = 1, eos_token_id = 2, decoder_start_token_id = 2;
  GenerationConfig generation;  ///< It has a file of its own.

  /// Throws an InputError that names a field that is out of range.
  void check() const;
};

/// A missing key has Hugging Face's default, which is that of bart-large. An unknown one is an InputError.
BartConfig load_bart_config(const std::filesystem::path& path);
/// The same from the file's text.
BartConfig parse_bart_config(const std::filesystem::path& path, const std::string& text);
std::string to_json(const BartConfig& config);

/// For Multi30k, and other sets of about its size.
inline const Hyperparameters bart_hyperparameters{.epochs = 6,
                                                  .batch_size = 64,
                                                  .optimizer = "adamw",
                                                  .lr = 0.001,
                                                  .momentum = 0.9,
                                                  .beta2 = 0.98,
                                                  .weight_decay = 0.01,
                                                  .clip_norm = 1,
                                                  .schedule = "linear",
                                                  .warmup = 500,
                                                  .label_smoothing = 0.1};

/// BART (Lewis and others, 2019), with the arithmetic and parameter names of Hugging Face's
/// BartForConditionalGeneration.
class Bart final : public nn::Module<Bart> {
 public:
  explicit Bart(const BartConfig& config = {});
  /// Calls load_weights() and skips random initialisation, which for a large model takes longer than loading.
  Bart(const BartConfig& config, const std::filesystem::path& weights);

  /// Token ids are [batch, length]. `source_mask` has the source's shape and is false or 0 at padding; it may
  /// be undefined. Gives logits [batch, length of decoder_inputs, vocabulary].
  Tensor forward(const Tensor& source, const Tensor& source_mask, const Tensor& decoder_inputs);

  /// Decodes as `config().generation` says, in eval() and with a key-value cache. Each row has at most its
  /// limit of tokens, and no more than the model has positions.
  std::vector<Generated> decode(const Tensor& source, const Tensor& source_mask,
                                const std::vector<int64_t>& limits);
  /// Only the tokens, with one limit for all.
  std::vector<std::vector<int64_t>> generate(const Tensor& source, const Tensor& source_mask,
                                             int64_t max_tokens);

  /// Takes any path that nn::read_weights() takes, saved by this class or by Hugging Face's BART with any
  /// head or none. A note lists the unused tensors of another head.
  void load_weights(const std::filesystem::path& path);

  const BartConfig& config() const { return config_; }
  void set_generation(const GenerationConfig& generation);

 private:
  struct Body;
  struct Head;
  struct SkipInit {};

  Bart(const BartConfig& config, SkipInit /*tag*/);

  BartConfig config_;
  Body& body_;
  Head& head_;
  Tensor& final_logits_bias_;
};

/// Reads the configuration and the weights from a folder of Hugging Face's, or from that of a run.
std::unique_ptr<Bart> load_bart(const std::filesystem::path& folder);

}  // namespace mantissa::models
