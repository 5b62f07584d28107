#pragma once

#include "mantissa/core/ranks.h"
#include "mantissa/train/progress_display.h"

namespace mantissa::train {

/// How many times a ProgressDisplay has been started on this thread.
inline thread_local int64_t displays_started = 0;

/// The user's listener and the default display, as one. On any rank but the first it tells nobody.
class Listeners final : public RunListener {
 public:
  Listeners(const RunOptions& options, RunListener* users) : options_(options), users_(users) {}

  void on_start(const Progress& progress) override {
    if (!ranks().is_first()) return;
    const int64_t earlier = displays_started;
    if (users_ != nullptr) users_->on_start(progress);
    // The user's listener may be a display, or pass its calls on to one, and nothing should print twice.
    if (!options_.quiet && displays_started == earlier) {
      all_.push_back(&display_.emplace(options_));
      display_->on_start(progress);
    }
    if (users_ != nullptr) all_.push_back(users_);
  }
  void on_step(const Progress& progress) override { tell(&RunListener::on_step, progress); }
  void on_validation(const Progress& progress, const Metrics& metrics) override {
    tell(&RunListener::on_validation, progress, metrics);
  }
  void on_evaluation(const Progress& progress, const Metrics& metrics) override {
    tell(&RunListener::on_evaluation, progress, metrics);
  }
  void on_fault(const Progress& progress, const Diagnosis& diagnosis) override {
    tell(&RunListener::on_fault, progress, diagnosis);
  }
  void on_finish(const RunSummary& summary) override { tell(&RunListener::on_finish, summary); }

 private:
  void tell(auto event, const auto&... arguments) {
    for (RunListener* listener : all_) (listener->*event)(arguments...);
  }

  const RunOptions& options_;
  RunListener* users_;
  std::optional<ProgressDisplay> display_;
  std::vector<RunListener*> all_;
};

}  // namespace mantissa::train
