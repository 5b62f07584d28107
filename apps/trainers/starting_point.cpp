#include "trainers/starting_point.h"

#include "mantissa/data/tokenizer.h"
#include "mantissa/nn/lora.h"
#include "mantissa/nn/state.h"
#include "mantissa/train/run.h"
#include "mantissa/train/saved_run.h"

namespace mantissa::apps {
namespace {

namespace fs = std::filesystem;

/// An unfinished run's latest weights are in its checkpoint. PyTorch's file cannot be loaded, but is returned
/// so that the error says how to convert it.
fs::path find_weights(const fs::path& folder) {
  fs::path model = nn::weight_files(folder)[0];
  if (!fs::exists(folder / train::summary_file) && fs::exists(folder / train::checkpoint_file))
    return folder / train::checkpoint_file;
  for (const fs::path& file : {model, folder / train::checkpoint_file, folder / "pytorch_model.bin"}) {
    if (fs::exists(file)) return file;
  }
  return model;
}

}  // namespace

std::string split_name(data::Split split) {
  return split == data::Split::by_content ? "by content" : "by position";
}

StartingPoint::StartingPoint(const TrainFlags& flags) {
  const fs::path own_checkpoint = fs::path(flags.out.value_or("")) / train::checkpoint_file;
  is_resumed_ = flags.resume && fs::exists(own_checkpoint);
  if (is_resumed_) {
    checkpoint_ = own_checkpoint;
  } else if (flags.init) {
    weights_ = fs::is_directory(*flags.init) ? find_weights(*flags.init) : fs::path(*flags.init);
    if (nn::load_metadata(nn::weight_files(*weights_).back()).contains(nn::checkpoint_key))
      checkpoint_ = weights_;
    earlier_.settings = train::saved_settings(weights_->parent_path());
  }
  if (checkpoint_) earlier_ = train::inspect_checkpoint(*checkpoint_);
}

FileSource StartingPoint::files() const {
  if (weights_ && !checkpoint_) return files_in(weights_->parent_path());
  return [this](const std::string& name) -> std::optional<NamedFile> {
    if (!earlier_.files.contains(name)) return {};
    return NamedFile{checkpoint_.value() / name, earlier_.files.at(name)};
  };
}

std::vector<fs::path> StartingPoint::inputs() const {
  if (!weights_) return {};
  std::vector<fs::path> paths = nn::weight_files(*weights_);
  for (const char* name :
       {train::config_file, models::generation_config_file, data::sentencepiece_file, data::byte_pair_file,
        data::tokenizer_config_file, nn::adapter_config_file, nn::adapter_weights_file})
    paths.push_back(weights_->parent_path() / name);
  return paths;
}

std::optional<std::string> StartingPoint::model() const {
  const std::optional<NamedFile> config = files()(train::config_file);
  return config ? train::known_model_type(config->contents) : std::nullopt;
}

std::string StartingPoint::setting(const std::string& name) const {
  return earlier_.settings.contains(name) ? earlier_.settings.at(name) : "";
}

data::Split StartingPoint::split() const {
  const bool is_by_position =
      !setting("model").empty() && setting(split_setting) != split_name(data::Split::by_content);
  return is_by_position ? data::Split::by_position : data::Split::by_content;
}

std::optional<std::string> StartingPoint::check_test_leakage(train::Settings& settings, HeldOut held_out,
                                                             bool may_share_data) const {
  constexpr const char* name = "clear_of_held_out";
  if (is_resumed_) {
    settings[name] = setting(name) == "yes" ? "yes" : "no";
    return {};
  }
  const bool starts_unexposed = setting("model").empty() || setting(name) == "yes" || !may_share_data;
  settings[name] = starts_unexposed && held_out == HeldOut::full_fraction ? "yes" : "no";
  const bool is_safe =
      starts_unexposed || held_out == HeldOut::none || held_out == HeldOut::same_as_earlier_run;
  if (is_safe) return {};
  return concat("the test figures are too high if the run of ", weights_.value(),
                " was trained on some of this data, as it did not hold out the same samples");
}

}  // namespace mantissa::apps
