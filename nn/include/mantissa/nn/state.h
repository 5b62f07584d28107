#pragma once

#include <filesystem>
#include <functional>

#include "mantissa/nn/module.h"
#include "mantissa/nn/safetensors.h"

namespace mantissa::nn {

/// Copies each of `values` into the tensor of the same name, converting between floating dtypes. Any one name
/// of a tied tensor is enough. If anything is missing, extra or misshapen, an InputError lists it and nothing
/// is changed. `last_check` runs once all fits, and may still throw.
void load_state(const TensorMap& destinations, const TensorMap& values,
                const std::function<void()>& last_check = {});

/// Writes the parameters and buffers as a safetensors file that PyTorch loads, with floating values in f32.
/// Throws if that would leave out a trainable layer that was not made with add().
void save_weights(const ModuleBase& model, const std::filesystem::path& path);
/// The same with `given` in place of the model's state_dict(), such as a part of it.
void save_weights(const ModuleBase& model, const TensorMap& given, const std::filesystem::path& path);

/// The metadata key under which such a file names its embedding tables, one to a line, if it has any.
inline constexpr const char* embeddings_key = "embeddings";

/// The metadata key that marks a training checkpoint, and holds the version of its format.
inline constexpr const char* checkpoint_key = "mantissa_checkpoint";

/// The metadata key of a checkpoint's checksum, which is that of its tensors.
inline constexpr const char* checksum_key = "checksum";
std::string checksum_of(const TensorMap& tensors);
/// Throws an InputError if the file has a checksum that its tensors do not match.
void require_intact(const Safetensors& checkpoint, const std::filesystem::path& path);

/// The files that read_weights() reads: `path` itself, or an index and its shards. In a folder it takes
/// model.safetensors, or else model.safetensors.index.json.
std::vector<std::filesystem::path> weight_files(const std::filesystem::path& path);
/// Of a checkpoint, it checks the checksum and gives the model's part.
TensorMap read_weights(const std::filesystem::path& path);
/// Makes weights from PyTorch what load_state() takes. It drops what wrappers add to names, such as `module.`
/// and `_orig_mod.`, converts integers for floating tensors, and supplies any missing `num_batches_tracked`.
TensorMap adapt_weights(const ModuleBase& model, const TensorMap& weights);

struct LoadOptions {
  /// Otherwise it loads what fits, and the model's other tensors keep their values.
  bool strict = true;
};

/// What a load that is not strict has left, by name.
struct LoadReport {
  std::vector<std::string> missing;     ///< The model has it, and the file does not.
  std::vector<std::string> unexpected;  ///< The file has it, and the model does not.
  std::vector<std::string> mismatched;  ///< Both have it, in different shapes.
};

/// Reads, adapts and loads.
LoadReport load_weights(ModuleBase& model, const std::filesystem::path& path,
                        const LoadOptions& options = {});

}  // namespace mantissa::nn
