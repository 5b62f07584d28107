#pragma once

#include <filesystem>

#include "starting_point.h"
#include "train_flags.h"

#include "mantissa/data/download.h"
#include "mantissa/models/hyperparameters.h"
#include "mantissa/train/run.h"

namespace mantissa::apps {

/// The folder that --data names or, for a set with a `name`, the one of that name in it or in the default
/// folder.
std::filesystem::path data_folder(const TrainFlags& flags, const std::string& name = "");

struct UsualData {
  const char* trainer;
  const char* url;
  void (*download)(const std::filesystem::path&, const std::string& url, const data::DownloadProgress&);
};
UsualData usual_data_of(const TrainFlags& flags);

void download_if_asked(const TrainFlags& flags, const std::filesystem::path& folder);

/// What a program adds to the run that they all share.
struct Job {
  nn::ModuleBase& model;
  train::Task& task;
  int64_t training_samples;
  std::filesystem::path data_path;  ///< What --data must name to repeat the run. Empty if other flags do.
  std::string data;                 ///< For the banner.
  std::string samples;              ///< What the speed is counted in, as "images".
  train::Settings settings;         ///< Those of its own that a resumed run must repeat.
  train::Files files;
  std::function<train::Files()> results;
  std::vector<std::string> reserved_files;
  std::vector<std::filesystem::path> data_files;  ///< Those that a run could mistake for its own.
  std::vector<std::string> notes;                 ///< Printed after the banner.
  /// Prints the last lines of a trainer's run.
  std::function<void(const std::filesystem::path& folder, const train::Metrics& metrics)> finish;
};

/// What the three trainers share. Make it before reading any data, so that a slip does not wait for a
/// download.
class Training {
 public:
  Training(const TrainFlags& flags, const models::Hyperparameters& usual, bool gains_from_cpu_bf16);

  Device device() const { return device_; }
  const models::Hyperparameters& hyperparameters() const { return hyperparameters_; }
  const StartingPoint& start() const { return start_; }

  const amp::Policy& policy() const { return policy_; }
  /// The files that nothing may replace.
  std::vector<std::filesystem::path> inputs(const Job& job) const;

  /// Prints the banner, and then the plan or else trains, showing its progress and its results.
  void run(const Job& job) const;
  /// Throws for any setting that a run would refuse.
  void check(const Job& job) const {
    with_trainer(job, [](train::Trainer&, train::RunOptions&) {});
  }
  /// Only trains, into the folder of --out.
  train::RunSummary run_quietly(const Job& job, train::RunListener& listener) const;

 private:
  using Use = std::function<void(train::Trainer& trainer, train::RunOptions& options)>;

  void with_trainer(const Job& job, const Use& use) const;
  train::Settings settings_of(const Job& job, const train::Trainer& trainer, int64_t warmup) const;
  std::string flags_to_repeat(const Job& job) const;
  void print_banner(const Job& job, const train::Trainer& trainer) const;

  const TrainFlags& flags_;
  Device device_;
  amp::Policy policy_;
  train::TrainerOptions trainer_options_;
  models::Hyperparameters hyperparameters_;
  StartingPoint start_;
};

using JobUse = std::function<void(const Training& training, const Job& job)>;

/// Creates a folder under runs/ with a name of its own.
std::filesystem::path new_run_folder(std::string_view name);
/// The end of the message for a run that was stopped.
std::string resume_advice(const std::string& program, const std::filesystem::path& folder);
train::EarlierRun earlier_run(const TrainFlags& flags);

}  // namespace mantissa::apps
