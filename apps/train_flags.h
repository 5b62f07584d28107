#pragma once

#include "precision.h"

#include "mantissa/data/download.h"

namespace mantissa::apps {

/// What is unset follows the model's recipe.
struct TrainFlags {
  std::optional<std::string> data;
  bool download = false;
  std::string download_url = data::cifar10_url;
  bool no_shuffle = false;
  bool flip = false;
  int64_t crop = 0;

  std::string model = "lenet";
  std::optional<std::string> init;
  std::optional<int64_t> epochs, batch_size, max_steps;
  std::string optimizer = "sgd";
  std::optional<double> lr, momentum, weight_decay, clip_norm;
  std::string schedule = "constant";
  int64_t warmup = 0;
  int64_t seed = 0;

  PrecisionFlags precision;
  bool plan = false;

  std::optional<std::string> out;
  bool resume = false;
  bool overwrite = false;
  int64_t checkpoint_every = 0;
  int64_t log_every = 100;
};

/// Nothing if it has only printed the help or the version.
std::optional<TrainFlags> parse_train_flags(int argc, char** argv);

}  // namespace mantissa::apps
