#include "json_fields.h"

#include <algorithm>

namespace mantissa::models {

void refuse_unknown_keys(const Json& json, const std::vector<std::string>& followed, std::string_view inert,
                         bool is_published) {
  const std::string ignored =
      concat(" architectures dtype gradient_checkpointing id2label is_decoder is_encoder_decoder label2id",
             " num_labels output_attentions output_hidden_states output_past prefix task_specific_params",
             " torch_dtype transformers_version use_cache ", inert, " ");
  for (const auto& entry : json.items()) {
    const std::string& key = entry.key();
    if (key.starts_with('_') || std::ranges::count(followed, key) > 0 || is_generation_key(key) ||
        ignored.find(concat(" ", key, " ")) != std::string::npos)
      continue;
    const std::vector<std::string> nearest = near_misses(key, followed);
    if (is_published && edit_distance(key.substr(0, 200), nearest[0]) > 2) continue;
    throw InputError("it has the unknown key ", in_quotes(key), "; the nearest are: ", join(nearest));
  }
}

}  // namespace mantissa::models
