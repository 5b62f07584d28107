#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "mantissa/models/generation.h"
#include "mantissa/models/hyperparameters.h"
#include "mantissa/nn/attention.h"

namespace mantissa::models {

/// What a decoder remembers of the tokens that it has seen. It starts empty.
struct DecoderCache {
  int64_t length = 0;
  std::vector<nn::KeyValueCache> layers;
};

/// A decoder that predicts each next token. Token ids are [batch, length], with any padding at the end. A
/// subclass gives its hidden states and its head, and gets the loss, generation and weight files.
class LanguageModel : public nn::Module<LanguageModel> {
 public:
  /// Logits [batch, length, vocabulary]. With a cache, `ids` follow the tokens of the earlier calls.
  Tensor forward(const Tensor& ids, DecoderCache* cache = nullptr) { return head()(encode(ids, cache)); }
  /// The cross-entropy of those logits, which it never holds all at once. `targets` has the shape of `ids`:
  /// the token that follows each, or -100 where nothing is to be predicted.
  Tensor loss(const Tensor& ids, const Tensor& targets, const LinearCrossEntropyOptions& options = {});

  /// Continues `prompt` as `generation` says, in eval(), and by default for up to 256 tokens. The model reads
  /// as much of the prompt's end as it has positions, and when those fill it goes on from the later half.
  Generated generate(const std::vector<int64_t>& prompt, const TokenListener& on_token = {});
  /// Throws the InputError that generate() would for this prompt, or for its settings.
  void check_can_continue(const std::vector<int64_t>& prompt) const;

  /// Takes any path that nn::read_weights() takes, saved by this class or by Hugging Face with or without the
  /// head. LoRA's adapters among the weights, or beside them in PEFT's files, are merged in.
  void load_weights(const std::filesystem::path& path);
  /// The state_dict() as Hugging Face saves it, without a head that is tied.
  TensorMap published_weights() const;

  int64_t vocab_size() const { return head().out_features(); }
  virtual int64_t max_positions() const = 0;
  /// The text of its config.json.
  virtual std::string config_json() const = 0;

  GenerationConfig generation;

 protected:
  /// What the head is given, for `ids` at the integer `positions` [length]. `caches` is null, or has one for
  /// each layer after the first call.
  virtual Tensor hidden_states(const Tensor& ids, const Tensor& positions,
                               std::vector<nn::KeyValueCache>* caches) = 0;
  /// The layer that is named lm_head.
  virtual nn::Linear& head() const = 0;

  /// Draws every matrix from a normal distribution, and makes every bias zero.
  void initialize(const std::function<double(const std::string& name)>& deviation_of);

 private:
  Tensor encode(const Tensor& ids, DecoderCache* cache);
};

inline constexpr const char* head_layer = "lm_head";

/// The function that a config.json names, such as "gelu_new" or "silu". Any other name is an InputError.
using ActivationFunction = Tensor (*)(const Tensor&);
ActivationFunction find_activation(const std::string& name);

/// As in config.json. No model reads them, but for Llama's padding.
struct SpecialTokenIds {
  std::optional<int64_t> bos, pad;
  std::vector<int64_t> eos;
};

/// What a program may change in a config.json.
struct LanguageModelOverrides {
  std::optional<int64_t> vocab_size, max_positions;
  std::optional<double> dropout;          ///< Every probability that the model has.
  std::optional<SpecialTokenIds> tokens;  ///< For another tokeniser than the one that it was written for.
};

/// A GPT-2 or a Llama with fresh weights, from config.json and perhaps generation_config.json. A key that
/// would change the result is followed, or is an InputError that names it. A missing key has Hugging Face's
/// default.
std::unique_ptr<LanguageModel> make_language_model(const FileSource& files,
                                                   const LanguageModelOverrides& overrides = {});
/// The same with `weights`, and without the time that drawing initial values takes.
std::unique_ptr<LanguageModel> load_language_model(const FileSource& files,
                                                   const std::filesystem::path& weights,
                                                   const LanguageModelOverrides& overrides = {});
/// From a folder of Hugging Face's, or from that of a run.
inline std::unique_ptr<LanguageModel> load_language_model(const std::filesystem::path& folder) {
  return load_language_model(files_in(folder), folder);
}

/// nanoGPT's recipe for a CPU, whose one epoch is of `pretraining_steps` batches of random windows.
inline const Hyperparameters pretraining_hyperparameters{.epochs = 1,
                                                         .batch_size = 12,
                                                         .optimizer = "adamw",
                                                         .lr = 0.001,
                                                         .momentum = 0.9,
                                                         .beta2 = 0.99,
                                                         .weight_decay = 0.1,
                                                         .decays_vectors = false,
                                                         .clip_norm = 1,
                                                         .schedule = "cosine",
                                                         .warmup = 100,
                                                         .final_lr_share = 0.1};
inline constexpr int64_t pretraining_steps = 2000;

}  // namespace mantissa::models
