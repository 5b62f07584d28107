#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace mantissa::models {

/// How a model is trained unless the user says otherwise.
struct Recipe {
  int64_t epochs;
  int64_t batch_size;
  std::string_view optimizer = "sgd";  ///< Or "adamw".
  double lr;
  double momentum = 0;  ///< AdamW's beta1.
  double beta2 = 0.999;
  double weight_decay = 0;
  std::optional<double> clip_norm;
  std::string_view schedule = "constant";  ///< Or "linear" or "cosine".
  int64_t warmup = 0;
  double label_smoothing = 0;

  // For images. Pixels are brought to [0, 1], less the mean, over the deviation.
  float pixel_mean = 0;
  float pixel_deviation = 1;
  bool flip = false;
  int64_t crop_padding = 0;
};

}  // namespace mantissa::models
