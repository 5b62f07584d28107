#pragma once

#include <filesystem>

#include "starting_point.h"
#include "train_flags.h"

#include "mantissa/data/download.h"
#include "mantissa/models/recipe.h"
#include "mantissa/train/run.h"

namespace mantissa::apps {

/// The folder that --data names or, for a set with a `name`, the one of that name in it or in the default
/// folder.
std::filesystem::path data_folder(const TrainFlags& flags, const std::string& name = "");

using Download = void (&)(const std::filesystem::path&, const std::string& url,
                          const data::DownloadProgress&);
void download_if_asked(const TrainFlags& flags, Download download, const std::filesystem::path& folder);

/// What a program adds to the run that they all share.
struct Job {
  nn::ModuleBase& model;
  train::Task& task;
  std::filesystem::path data_path;  ///< What --data must name to repeat the run. Empty if other flags do.
  std::string data;                 ///< For the banner.
  std::string samples;              ///< What the speed is counted in, as "images".
  train::Settings settings;         ///< Those of its own that a resumed run must repeat.
  train::Files files;
  std::vector<std::string> reserved_files;
  std::vector<std::string> notes;  ///< Printed after the banner.
};

/// What the three trainers share. Make it before reading any data, so that a slip does not wait for a
/// download.
class Training {
 public:
  Training(const TrainFlags& flags, const models::Recipe& usual, bool gains_from_cpu_bf16);

  Device device() const { return device_; }
  const models::Recipe& recipe() const { return recipe_; }
  const StartingPoint& start() const { return start_; }

  using Finish = std::function<void(const std::filesystem::path& folder, const train::Metrics& metrics)>;
  /// Prints the banner, and then the plan or else trains. `finish` follows a run, in its precision.
  void run(const Job& job, const Finish& finish) const;

 private:
  train::Schedule make_schedule(int64_t steps, int64_t warmup) const;
  std::unique_ptr<train::Optimizer> make_optimizer(const nn::ModuleBase& model,
                                                   const train::Schedule& schedule) const;
  train::Settings settings_of(const Job& job, const train::Trainer& trainer, int64_t warmup) const;
  std::string flags_to_repeat(const Job& job) const;
  void print_banner(const Job& job, const train::Trainer& trainer) const;

  const TrainFlags& flags_;
  Device device_;
  amp::Policy policy_;
  train::TrainerOptions trainer_options_;
  models::Recipe recipe_;
  StartingPoint start_;
};

}  // namespace mantissa::apps
