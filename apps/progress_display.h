#pragma once

#include "terminal.h"

#include "mantissa/train/run.h"

namespace mantissa::apps {

/// Shows a run as a bar on a terminal, and otherwise as about twenty plain lines.
class ProgressDisplay final : public train::RunListener {
 public:
  explicit ProgressDisplay(int64_t epochs) : epochs_(epochs) {}

  void on_start(const train::Progress& progress) override;
  void on_step(const train::Progress& progress) override;
  void on_evaluation(const train::Progress& progress, const train::Metrics& metrics) override;

 private:
  std::string status(const train::Progress& progress) const;

  int64_t epochs_;
  train::Progress start_;
  double smoothed_loss_ = 0;
  int64_t losses_seen_ = 0;
  ProgressBar bar_;
};

}  // namespace mantissa::apps
