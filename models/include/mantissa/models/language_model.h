#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "mantissa/autograd/functions/losses.h"
#include "mantissa/core/file.h"
#include "mantissa/nn/module.h"

namespace mantissa::models {

/// A decoder that predicts each next token. Token ids are [batch, length].
class LanguageModel : public nn::Module<LanguageModel> {
 public:
  /// Logits [batch, length, vocabulary].
  Tensor forward(const Tensor& ids);
  /// The cross-entropy of those logits, which it never holds all at once. `targets` has the shape of `ids`,
  /// and -100 where nothing is to be predicted.
  Tensor loss(const Tensor& ids, const Tensor& targets, const LinearCrossEntropyOptions& options = {});

  int64_t vocab_size() const;
  int64_t max_positions() const;
  /// "gpt2" or "llama".
  std::string model_type() const;
  /// config.json and generation_config.json, by name.
  std::map<std::string, std::string> files() const;
  /// Takes any path that nn::read_weights() takes.
  void load_weights(const std::filesystem::path& path);
};

/// What a program may change in a config.json.
struct LanguageModelOverrides {
  std::optional<int64_t> vocab_size, max_positions;
  std::optional<double> dropout;
};

/// The config.json of `gpt-char`, but for its vocabulary.
std::string gpt_char_config();

/// With fresh weights, from config.json and perhaps generation_config.json.
std::unique_ptr<LanguageModel> make_language_model(const FileSource& files,
                                                   const LanguageModelOverrides& overrides = {});
/// From a folder of Hugging Face's, or from that of a run.
std::unique_ptr<LanguageModel> load_language_model(const std::filesystem::path& folder);

}  // namespace mantissa::models
