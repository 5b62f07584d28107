#pragma once

#include "mantissa/train/run.h"
#include "mantissa/train/terminal.h"

namespace mantissa::train {

struct ProgressDisplayOptions {
  std::string sample_name = "samples";  ///< The unit of the throughput, as in "1200 images/s".
  /// Prints your own last lines, from the final metrics, while the run still holds its folder.
  std::function<void(const Metrics& metrics)> print_results;
};

/// What run() shows by default. Give it one as its listener to choose other options. It prints to standard
/// output: a progress bar on a terminal, and otherwise about twenty plain lines; the metrics of each
/// evaluation; warnings; the profile and the findings.
class ProgressDisplay final : public RunListener {
 public:
  /// It copies the epochs and the folder from `run`.
  explicit ProgressDisplay(const RunOptions& run, ProgressDisplayOptions options = {})
      : epochs_(run.epochs), folder_(run.folder), options_(std::move(options)) {}

  void on_start(const Progress& progress) override;
  void on_step(const Progress& progress) override;
  void on_validation(const Progress& progress, const Metrics& metrics) override;
  void on_evaluation(const Progress& progress, const Metrics& metrics) override;
  void on_fault(const Progress& progress, const Diagnosis& diagnosis) override;
  void on_finish(const RunSummary& summary) override;

 private:
  std::string status(const Progress& progress) const;

  int64_t epochs_;
  std::filesystem::path folder_;
  ProgressDisplayOptions options_;
  Progress start_;
  double smoothed_loss_ = 0;
  int64_t losses_seen_ = 0;
  ProgressBar bar_;
};

}  // namespace mantissa::train
