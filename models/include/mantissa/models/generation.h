#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mantissa/core/file.h"
#include "mantissa/core/tensor.h"

namespace mantissa::models {

inline constexpr const char* generation_config_file = "generation_config.json";

/// When a beam search that has `num_beams` finished candidates ends: Hugging Face's false, true and "never".
enum class EarlyStopping : uint8_t { when_unlikely_to_improve, at_once, when_unable_to_improve };

/// The settings of Hugging Face's generation_config.json. The defaults are greedy decoding.
struct GenerationConfig {
  std::optional<int64_t> decoder_start_token_id, eos_token_id;  ///< By default the model's.
  std::optional<int64_t> forced_bos_token_id;                   ///< What the first token must be.
  std::optional<int64_t> forced_eos_token_id;  ///< What the last of `max_new_tokens` must be.
  int64_t min_new_tokens = 0;
  std::optional<int64_t> max_new_tokens;
  int64_t no_repeat_ngram_size = 0;
  double repetition_penalty = 1;
  int64_t num_beams = 1;
  double length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::when_unlikely_to_improve;
  /// Names a setting of the file that cannot be followed. That matters only to a model that generates.
  std::string unsupported_setting;

  /// Throws an InputError for an unsupported setting, or for a field that is out of range.
  void check(int64_t vocabulary_size) const;
};

/// From generation_config.json or, for a model without one, from config.json.
GenerationConfig read_generation_config(const FileSource& files);
std::string to_json(const GenerationConfig& config);

struct Generated {
  std::vector<int64_t> tokens;  ///< Those after the start token, and before the end token.
  bool is_truncated = false;    ///< Whether it was cut off at its length limit.
};

/// Gives logits [sequences, vocabulary], where each source has `num_beams` sequences in a row. Sequence i is
/// the last call's sequence `parents[i]`, with `tokens[i]` appended.
using NextLogits =
    std::function<Tensor(const std::vector<int64_t>& tokens, const std::vector<int64_t>& parents)>;

/// Greedy decoding or beam search, with Hugging Face's results. `limits` has the most tokens for each source,
/// and `config` must have its start and end tokens. Logits that are NaN are an InputError.
std::vector<Generated> search(const GenerationConfig& config, std::span<const int64_t> limits,
                              const NextLogits& next_logits);

}  // namespace mantissa::models
