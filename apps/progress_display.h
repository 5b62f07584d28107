#pragma once

#include "terminal.h"

#include "mantissa/train/run.h"

namespace mantissa::apps {

/// Shows a run as a bar on a terminal, and otherwise as about twenty plain lines.
class ProgressDisplay : public train::RunListener {
 public:
  /// `samples` is what the speed is counted in, as "images".
  ProgressDisplay(int64_t epochs, std::string samples) : epochs_(epochs), samples_(std::move(samples)) {}

  void on_start(const train::Progress& progress) override;
  void on_step(const train::Progress& progress) override;
  void on_evaluation(const train::Progress& progress, const train::Metrics& metrics) override;

 private:
  std::string status(const train::Progress& progress) const;

  int64_t epochs_;
  std::string samples_;
  train::Progress start_;
  double smoothed_loss_ = 0;
  int64_t losses_seen_ = 0;
  ProgressBar bar_;
};

}  // namespace mantissa::apps
