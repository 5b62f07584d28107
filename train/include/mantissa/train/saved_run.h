#pragma once

#include <filesystem>

#include "mantissa/amp/policy.h"
#include "mantissa/data/image_transform.h"
#include "mantissa/models/bart.h"
#include "mantissa/models/classifier.h"
#include "mantissa/models/language_model.h"
#include "mantissa/train/checkpoint.h"

// Rebuilding a trained model from its run's folder.

namespace mantissa::train {

inline constexpr const char* config_file = "config.json";

/// The config.json of an image model from models::catalog(). Put it in RunOptions::files, and SavedRun,
/// `mantissa predict` and `mantissa export` can open the run.
struct ClassifierConfig {
  std::string model;  ///< Its name in the catalogue.
  int64_t channels;
  Size2d size;
  std::vector<std::string> classes;                ///< Their names, by label.
  std::vector<float> pixel_mean, pixel_deviation;  ///< As in data::ImageLoaderOptions.
  /// How an image file is brought to `size`. Without it, the whole image is resized by area averaging. The
  /// file keeps no fill, which is the mean colour for a border and otherwise black.
  std::optional<data::CenterCrop> crop;

  /// Decodes image files at the model's size, as u8 [count, channels, height, width].
  Tensor read_images(const std::vector<std::filesystem::path>& paths) const;
  /// With freshly initialised weights.
  std::unique_ptr<models::Classifier> make_model() const;
};

std::string to_json(const ClassifierConfig& config);
/// It also reads timm's config.json, and gives nothing for a text model's. Any fault in `text` is an
/// InputError that names `path`.
std::optional<ClassifierConfig> parse_classifier_config(const std::filesystem::path& path,
                                                        const std::string& text);
/// The model_type in the text of a config.json, or the architecture in timm's, if that is "bart", "gpt2",
/// "llama" or a name from the catalogue.
std::optional<std::string> known_model_type(const std::string& text);

/// A trained model, on the CPU and in eval(): `bart`, `language_model`, or `classifier` with its `config`.
struct SavedRun {
  /// `path` is a finished run's folder or its model.safetensors, or a Hugging Face folder with a BART, a
  /// GPT-2, a Llama or one of timm's ResNets. A missing or damaged file, or a weight that is not finite, is
  /// an InputError.
  explicit SavedRun(const std::filesystem::path& path);

  nn::ModuleBase& model() const;
  /// The policy that it was trained under, or fp32 if the folder does not say.
  amp::Policy policy() const;

  std::filesystem::path folder;
  std::unique_ptr<models::Bart> bart;
  std::unique_ptr<models::LanguageModel> language_model;
  std::unique_ptr<models::Classifier> classifier;
  ClassifierConfig config{};
};

/// The RunOptions::settings of the finished run in `folder`. Empty if it has no summary.json from a run.
Settings saved_settings(const std::filesystem::path& folder);

/// Whether it has no infinity and no NaN.
bool all_finite(const Tensor& tensor);
/// Throws an InputError that names the first tensor with an infinity or a NaN, and the `source` of the
/// weights.
void require_finite_weights(const nn::ModuleBase& model, const std::filesystem::path& source);

}  // namespace mantissa::train
