#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mantissa::models {

/// Parameters that are trained by SGD with Nesterov momentum while Muon trains the rest.
struct SgdGroup {
  std::string name_suffix;  ///< A parameter joins the first group whose suffix its name ends with.
  double lr;                ///< For a loss that is summed over the batch.
  double momentum;
  /// In a longer run, the group's schedule ends after this many epochs, and the group is then frozen.
  std::optional<int64_t> epochs;
};

/// How a model is trained by default. train::make_optimizer() builds the optimiser from these.
struct Hyperparameters {
  int64_t epochs;
  int64_t batch_size;
  std::string optimizer = "sgd";  ///< One of train::optimizer_names(). "muon" needs `sgd_groups`.
  double lr;
  double momentum = 0;         ///< For Adam, AdamW and Lion, beta1.
  double beta2 = 0.999;        ///< For AdamW.
  double weight_decay = 0;     ///< With Muon, the fraction that the SGD groups' weights lose in each step.
  bool decays_vectors = true;  ///< Otherwise biases and gains are spared the weight decay.
  std::vector<SgdGroup> sgd_groups;
  std::optional<double> clip_norm;
  std::string schedule = "constant";  ///< One of train::schedule_names().
  int64_t warmup = 0;                 ///< In steps.
  double final_lr_share = 0;          ///< Where a linear or cosine schedule ends, as a share of `lr`.
  double label_smoothing = 0;

  // For images. A pixel becomes (pixel / 255 - mean) / deviation.
  std::vector<float> pixel_mean = {0};  ///< One value, or one for each channel of the default data set.
  std::vector<float> pixel_deviation = {1};
  bool flip = false;
  bool alternate_flips = false;
  int64_t crop_padding = 0;
  bool reflect_edges = false;
  bool test_time_augmentation = false;
  int64_t init_images = 0;  ///< How many images Classifier::init_from_data() is given.
};

}  // namespace mantissa::models
