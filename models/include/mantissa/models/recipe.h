#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace mantissa::models {

/// Parameters that a recipe keeps from Muon, and trains by SGD with Nesterov momentum.
struct SideGroup {
  std::string_view ending;  ///< Of their names. The first group that fits takes a parameter.
  double lr;                ///< For a loss that is summed over the batch, and beside Muon's usual rate.
  double momentum;
  /// If the run is longer, their schedule ends after these, and they are frozen from then on.
  std::optional<int64_t> epochs;
};

/// How a model is trained unless the user says otherwise.
struct Recipe {
  int64_t epochs;
  int64_t batch_size;
  std::string_view optimizer = "sgd";  ///< Or "adamw", or "muon" with `side_groups`.
  double lr;
  double momentum = 0;  ///< AdamW's beta1.
  double beta2 = 0.999;
  double weight_decay = 0;  ///< With Muon, the share that each side group's weights lose in a step.
  std::vector<SideGroup> side_groups;
  std::optional<double> clip_norm;
  std::string_view schedule = "constant";  ///< Or "linear" or "cosine".
  int64_t warmup = 0;
  double label_smoothing = 0;

  // For images. Pixels are brought to [0, 1], less the mean, over the deviation.
  std::vector<float> pixel_mean = {0};  ///< One value, or one for each channel of the usual data.
  std::vector<float> pixel_deviation = {1};
  bool flip = false;
  bool alternate_flips = false;
  int64_t crop_padding = 0;
  bool reflect_edges = false;
  bool test_views = false;
  int64_t calibration_images = 0;  ///< For Classifier::calibrate().
};

}  // namespace mantissa::models
