#include "mantissa/train/checkpoint.h"

#include <algorithm>

#include "mantissa/core/random.h"
#include "mantissa/nn/safetensors.h"
#include "mantissa/nn/state.h"

namespace mantissa::train {
namespace {

constexpr const char* version_key = "mantissa_checkpoint";
constexpr std::string_view settings_prefix = "settings.";
constexpr std::string_view rounding_prefix = "rounding.";
constexpr const char* seed_name = "random.seed";
constexpr const char* drawn_name = "random.blocks_drawn";

TensorMap tensors_of(const Trainer& trainer, const TensorMap& extra) {
  TensorMap tensors = trainer.state();
  const RandomState random = random_state();
  tensors[seed_name] = Tensor::from<int64_t>({static_cast<int64_t>(random.seed)}, {});
  tensors[drawn_name] =
      Tensor::from(std::vector<int64_t>(random.blocks_drawn.begin(), random.blocks_drawn.end()));
  for (const auto& [name, tensor] : extra) tensors["extra." + name] = tensor;
  return tensors;
}

TensorMap rounding_part(const TensorMap& tensors) {
  TensorMap part;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(rounding_prefix)) part[name.substr(rounding_prefix.size())] = tensor;
  }
  return part;
}

Settings metadata_of(const Trainer& trainer, const Settings& settings) {
  Settings metadata{{version_key, std::to_string(checkpoint_version)}};
  for (const auto& [name, value] : settings) metadata[concat(settings_prefix, name)] = value;
  metadata[concat(settings_prefix, "policy")] = amp::to_json(trainer.policy());
  return metadata;
}

void check_metadata(const Settings& saved, const Settings& current) {
  const auto version = saved.find(version_key);
  if (version == saved.end()) throw InputError("it is not a checkpoint");
  if (version->second != current.at(version_key)) {
    throw InputError("its format is version ", in_quotes(version->second), ", which needs a newer mantissa");
  }
  std::vector<std::string> conflicts;
  for (const auto& [key, value] : current) {
    const auto found = saved.find(key);
    if (found != saved.end() && found->second != value) {
      conflicts.push_back(concat(key.substr(settings_prefix.size()), " was ", in_quotes(found->second),
                                 " and is now ", in_quotes(value)));
    }
  }
  if (!conflicts.empty()) throw InputError(join(conflicts, "; "), "; repeat the run's own settings");
}

}  // namespace

void save_checkpoint(const std::filesystem::path& path, const Trainer& trainer, const Settings& settings,
                     const TensorMap& extra) {
  nn::save_safetensors(path, {tensors_of(trainer, extra), metadata_of(trainer, settings)});
}

void load_checkpoint(const std::filesystem::path& path, Trainer& trainer, const Settings& settings,
                     const TensorMap& extra) {
  const nn::Safetensors file = nn::load_safetensors(path);
  // Which histories there are is known only from the file, so they are loaded beside the trainer's own.
  TensorMap destinations = tensors_of(trainer, extra);
  std::erase_if(destinations, [](const auto& entry) { return entry.first.starts_with(rounding_prefix); });
  std::optional<amp::RoundingState> rounding;
  if (const amp::Recipe* recipe = trainer.policy().recipe()) {
    rounding.emplace(recipe->history(), rounding_part(file.tensors));
    for (const auto& [name, tensor] : rounding->state()) destinations[concat(rounding_prefix, name)] = tensor;
  }
  try {
    check_metadata(file.metadata, metadata_of(trainer, settings));
    nn::load_state(destinations, file.tensors);
  } catch (const InputError& error) {
    throw InputError("cannot resume from ", path, ": ", error.what());
  }
  if (rounding) trainer.rounding_state()->take(*rounding);
  RandomState random{.seed = static_cast<uint64_t>(destinations.at(seed_name).item<int64_t>())};
  std::ranges::copy(destinations.at(drawn_name).to_vector<int64_t>(), random.blocks_drawn.begin());
  set_random_state(random);
}

}  // namespace mantissa::train
