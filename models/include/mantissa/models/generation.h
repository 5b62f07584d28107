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
  std::optional<int64_t> decoder_start_token_id;  ///< For BART, and by default its own.
  std::vector<int64_t> eos_token_ids;             ///< Any of them ends the text. By default the model's.
  std::optional<int64_t> forced_bos_token_id;     ///< What must follow a prompt of one token.
  std::optional<int64_t> forced_eos_token_id;     ///< What the last of `max_new_tokens` must be.
  int64_t min_new_tokens = 0;
  std::optional<int64_t> max_new_tokens;
  std::optional<int64_t> min_length, max_length;  ///< These count the prompt, and give way to the two above.
  int64_t no_repeat_ngram_size = 0;
  double repetition_penalty = 1;
  int64_t num_beams = 1;
  double length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::when_unlikely_to_improve;
  /// Draws each token from RandomStream::user, after the four settings below have shaped its chances in turn.
  bool do_sample = false;
  double temperature = 1;
  int64_t top_k = 50;  ///< With 0, any token may be drawn.
  double top_p = 1;
  double min_p = 0;
  /// Names a setting of the file that cannot be followed. That matters only to a model that generates.
  std::string unsupported_setting;

  /// Throws an InputError for an unsupported setting, or for a field that is out of range.
  void check(int64_t vocabulary_size) const;
  /// With `min_length` and `max_length` turned into counts of new tokens.
  GenerationConfig after_prompt(int64_t length) const;
};

/// From generation_config.json or, for a model without one, from config.json.
GenerationConfig read_generation_config(const FileSource& files);
std::string to_json(const GenerationConfig& config);

struct Generated {
  std::vector<int64_t> tokens;  ///< Those after the prompt, and before the end token.
  bool is_truncated = false;    ///< Whether it was cut off at its length limit.
};

/// Is told each of a result's tokens once it is certain, which for a beam search is at the end.
using TokenListener = std::function<void(int64_t token)>;

struct Prompt {
  std::vector<int64_t> tokens;  ///< At least one.
  int64_t limit;                ///< The most tokens to add.
  TokenListener on_token = {};
};

/// Throws an InputError for a token outside the vocabulary.
void check_prompt(std::span<const int64_t> tokens, int64_t vocabulary_size);

/// The `num_beams` sequences of each prompt in a row, which last until the next call.
using Sequences = std::vector<std::span<const int64_t>>;
/// The last `count` tokens of each, as [sequences, count] on the CPU.
Tensor last_tokens(const Sequences& sequences, int64_t count);

/// Gives the logits [sequences, vocabulary] of what follows each. Sequence i is the last call's sequence
/// `parents[i]` and one more token, unless its prompt's search has ended.
using NextLogits = std::function<Tensor(const Sequences& sequences, const std::vector<int64_t>& parents)>;

/// Greedy decoding and beam search, with Hugging Face's results, or sampling, with its chances. Logits that
/// are NaN are an InputError.
std::vector<Generated> search(const GenerationConfig& config, const std::vector<Prompt>& prompts,
                              const NextLogits& next_logits);

}  // namespace mantissa::models
