#pragma once

#include "mantissa/train/saved_run.h"

// The text models' part of `mantissa predict`.

namespace mantissa::apps {

/// What is unset follows the model's generation_config.json.
struct GenerationFlags {
  std::optional<int64_t> max_new_tokens, top_k, num_beams;
  std::optional<double> temperature, top_p, repetition_penalty;
  int64_t seed = 0;

  bool changes_any() const {
    return max_new_tokens || top_k || num_beams || temperature || top_p || repetition_penalty;
  }
};

/// Prints a line for each sentence's translation, or streams each prompt's continuation.
void print_generated(const train::SavedRun& run, const std::vector<std::string>& inputs,
                     const GenerationFlags& flags, bool as_json);

}  // namespace mantissa::apps
