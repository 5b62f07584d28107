#pragma once

#include <filesystem>
#include <functional>

#include "mantissa/train/run.h"

namespace mantissa::apps {

/// What one trainer adds to the run that they all share: its model, its data and its results.
struct Job {
  nn::ModuleBase& model;
  train::Task& task;
  int64_t training_samples;
  std::filesystem::path data_path;  ///< The --data that repeats the run. Empty if other flags name the data.
  std::string data_description;     ///< For the banner.
  std::string sample_name;          ///< The unit of the throughput, such as "images".
  train::Settings settings;         ///< The trainer's own settings, which a resumed run must repeat.
  // These four are passed on to train::RunOptions.
  train::Files files;
  std::function<train::Files()> results;
  std::function<std::map<std::string, TensorMap>()> weights;
  std::vector<std::string> reserved_files;
  std::vector<std::filesystem::path> data_files;  ///< Inputs that a run could mistake for its own output.
  std::vector<std::string> notes;                 ///< Printed after the banner.
  std::function<void(const std::filesystem::path& folder, const train::Metrics& metrics)> print_results;
};

}  // namespace mantissa::apps
