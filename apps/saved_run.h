#pragma once

#include <filesystem>

#include "mantissa/amp/policy.h"
#include "mantissa/models/bart.h"
#include "mantissa/models/classifier.h"

// What a run's folder says of its model, so that other programs can build it again.

namespace mantissa::apps {

inline constexpr const char* config_file = "config.json";
inline constexpr const char* weights_file = "model.safetensors";
inline constexpr const char* summary_file = "summary.json";

struct ClassifierConfig {
  std::string model;
  int64_t channels;
  Size2d size;
  std::vector<std::string> classes;
  std::vector<float> pixel_mean, pixel_deviation;

  std::unique_ptr<models::Classifier> make_model() const;
};

/// Nothing unless it is a config.json of one of our models.
std::optional<std::string> model_named_in(const std::string& text);
/// Nothing if it is a BART's.
std::optional<ClassifierConfig> parse_classifier_config(const std::filesystem::path& path,
                                                        const std::string& text);
std::string to_json(const ClassifierConfig& config);

bool is_finite(const Tensor& tensor);
/// Throws an InputError that names a tensor with an infinity or a NaN, and the `source` that
/// it was loaded from.
void require_finite_weights(const nn::ModuleBase& model, const std::filesystem::path& source);

/// A trained model in eval(): either `bart`, or `classifier` with its config.
struct SavedRun {
  /// `path` is a run's folder, or Hugging Face's for a BART.
  explicit SavedRun(const std::filesystem::path& path);

  nn::ModuleBase& model() const { return bart ? static_cast<nn::ModuleBase&>(*bart) : *classifier; }
  /// The one that it was trained under, or fp32 if the folder does not say.
  amp::Policy policy() const;

  std::filesystem::path folder;
  std::unique_ptr<models::Bart> bart;
  std::unique_ptr<models::Classifier> classifier;
  ClassifierConfig config{};
};

}  // namespace mantissa::apps
