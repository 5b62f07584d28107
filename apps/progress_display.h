#pragma once

#include "terminal.h"

#include "mantissa/train/run.h"

namespace mantissa::apps {

/// Shows a run as a bar on a terminal, and otherwise as about twenty plain lines.
class ProgressDisplay final : public train::RunListener {
 public:
  using Finish = std::function<void(const train::Metrics& metrics)>;

  /// `samples` is what the speed is counted in, as "images". `finish` prints the last lines.
  ProgressDisplay(int64_t epochs, std::string samples, std::filesystem::path folder, Finish finish)
      : epochs_(epochs),
        samples_(std::move(samples)),
        folder_(std::move(folder)),
        finish_(std::move(finish)) {}

  void on_start(const train::Progress& progress) override;
  void on_step(const train::Progress& progress) override;
  void on_evaluation(const train::Progress& progress, const train::Metrics& metrics) override;
  void on_fault(const train::Progress& progress, const train::Diagnosis& diagnosis) override;
  void on_finish(const train::RunSummary& summary) override;

 private:
  std::string status(const train::Progress& progress) const;

  int64_t epochs_;
  std::string samples_;
  std::filesystem::path folder_;
  Finish finish_;
  train::Progress start_;
  double smoothed_loss_ = 0;
  int64_t losses_seen_ = 0;
  ProgressBar bar_;
};

}  // namespace mantissa::apps
