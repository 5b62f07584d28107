#include "starting_point.h"

#include "saved_run.h"

#include "mantissa/core/file.h"
#include "mantissa/nn/safetensors.h"
#include "mantissa/nn/state.h"
#include "mantissa/train/run.h"

namespace mantissa::apps {
namespace {

namespace fs = std::filesystem;

/// A run that was cut short has its latest weights in its checkpoint. PyTorch's file is found so that its
/// message can be given.
fs::path weights_in(const fs::path& folder) {
  if (!fs::exists(folder / "summary.json") && fs::exists(folder / train::checkpoint_file))
    return folder / train::checkpoint_file;
  for (const char* name : {weights_file, train::checkpoint_file, "pytorch_model.bin"}) {
    if (fs::exists(folder / name)) return folder / name;
  }
  return folder / weights_file;
}

}  // namespace

StartingPoint::StartingPoint(const TrainFlags& flags) {
  const fs::path out = flags.out.value_or("");
  is_resumed_ = flags.resume && fs::exists(out / train::checkpoint_file);
  if (is_resumed_) {
    checkpoint_ = out / train::checkpoint_file;
  } else if (flags.init) {
    weights_ = fs::is_directory(*flags.init) ? weights_in(*flags.init) : fs::path(*flags.init);
    const nn::Safetensors header = nn::load_safetensors(*weights_, "files.");
    if (header.metadata.contains(nn::checkpoint_key)) checkpoint_ = weights_;
    for (const char* name : {weights_file, train::checkpoint_file}) {
      std::error_code ignored;
      if (flags.out && !flags.plan && fs::equivalent(*weights_, out / name, ignored))
        throw InputError("this run would replace ", *weights_,
                         ", which it starts from; choose another --out");
    }
  }
  if (checkpoint_) checkpoint_files_ = train::inspect_checkpoint(*checkpoint_).files;
}

std::optional<std::string> StartingPoint::model() const {
  const std::optional<File> config = file(config_file);
  return config ? model_named_in(config->contents) : std::nullopt;
}

std::optional<StartingPoint::File> StartingPoint::file(const std::string& name) const {
  if (checkpoint_files_.contains(name)) return File{*checkpoint_ / name, checkpoint_files_.at(name)};
  if (checkpoint_ || !weights_) return {};
  const fs::path path = weights_->parent_path() / name;
  if (!fs::exists(path)) return {};
  return File{path, read_text_file(path, int64_t{64} << 20)};
}

}  // namespace mantissa::apps
