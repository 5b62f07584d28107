#pragma once

#include <filesystem>

#include "mantissa/nn/module.h"

// Low-rank adaptation (Hu and others, 2021), with the names and files of Hugging Face's PEFT.

namespace mantissa::nn {

// Inside an adapted layer.
inline constexpr const char *lora_down_name = "lora_A", *lora_up_name = "lora_B";
inline constexpr const char* lora_scale_name = "lora_scale";

inline constexpr const char* adapter_config_file = "adapter_config.json";
inline constexpr const char* adapter_weights_file = "adapter_model.safetensors";

struct LoraOptions {
  int64_t rank = 8;
  std::optional<double> alpha;  ///< An adapter's output is multiplied by alpha / rank. By default 2 * rank.
  /// Paths or shell-style patterns, or the ends of such, as in "q_proj". By default every Linear but one
  /// that is named lm_head or is tied.
  std::vector<std::string> layers;
};

/// Freezes the model, and gives the chosen Linear layers an adapter to train, which at first changes nothing.
/// Do so after loading the weights, and before making an optimiser. Gives the text of adapter_config.json,
/// which names `base_model`.
std::string add_lora(ModuleBase& model, const LoraOptions& options, const std::string& base_model = "");

/// `weights` with each adapter among them added into its layer's weight. `model` tells which of those are
/// transposed, and need have no adapters itself.
TensorMap merge_lora(const ModuleBase& model, TensorMap weights);

/// Takes the adapters out of `weights`, and gives them as adapter_model.safetensors has them.
TensorMap extract_adapters(TensorMap& weights);
/// The reverse, from a folder with PEFT's two files. A setting that cannot be followed is an InputError.
TensorMap read_adapters(const std::filesystem::path& folder);

}  // namespace mantissa::nn
