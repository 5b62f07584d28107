#include "run/watched_steps.h"

#include <chrono>

namespace mantissa::train {

namespace {

/// A step that is retried has several.
struct FirstPass final : Observer {
  void after_forward(const OpEvent& event) override {
    if (!has_ended) plan.push_back(amp::describe(event));
  }
  void after_backward(const BackwardEvent& /*event*/) override { has_ended = true; }

  std::vector<amp::PlannedOp> plan;
  bool has_ended = false;
};

/// Calls `use` with the arguments that Trainer::step() takes for the task's current batch.
auto with_losses(Task& task, const auto& use) {
  const std::vector<int64_t> sizes = task.micro_batch_sizes();
  if (sizes.empty()) return use([&] { return task.loss(); });
  return use(sizes, [&](size_t index) { return task.micro_batch_loss(index); });
}

}  // namespace

bool WatchedSteps::wants_profile() const {
  constexpr int64_t least_steps = 4, most_steps = 31;
  constexpr double most_seconds = 20;
  return options_.profile &&
         profiler_.steps() < (profiled_seconds_ < most_seconds ? most_steps : least_steps);
}

StepResult WatchedSteps::step(const Progress& progress, bool may_stop_early) {
  const bool is_last = progress.steps == progress.total_steps;
  const bool is_due =
      may_stop_early || (options_.stats_every > 0 && progress.steps % options_.stats_every == 0);
  // Measuring would spoil the timing, so the two take turns.
  const bool is_profiles_turn =
      profiler_.steps() == 0 || (options_.stats_every == 1 && progress.steps % 2 == 1);
  const bool profiles = wants_profile() && (!(is_due || is_last) || is_profiles_turn);
  const bool measures = !profiles && (is_due || is_last);
  if (measures)
    trainer_.measure_next_step(options_.stats_every > 0 ? Measure::with_reference : Measure::step_only);

  FirstPass planner;
  std::optional<ObserverGuard> planning;
  if (!std::exchange(has_plan_, true)) planning.emplace(planner);
  const auto plain_step = [&](const auto&... losses) { return trainer_.step(losses...); };
  StepResult result = profiles ? profiled_step() : with_losses(task_, plain_step);
  if (planning) folder_.write_plan(trainer_.policy(), planner.plan);
  if (measures && is_due) folder_.log(progress, trainer_.statistics());
  owes_statistics_ = measures && !is_due;
  return result;
}

Diagnosis WatchedSteps::diagnose() const {
  return with_losses(task_, [&](const auto&... losses) { return trainer_.diagnose(losses...); });
}

StepResult WatchedSteps::profiled_step() {
  const auto start = std::chrono::steady_clock::now();
  StepResult result = with_losses(task_, [&](const auto&... losses) { return profiler_.step(losses...); });
  profiled_seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (!wants_profile()) folder_.write_profile(profiler_);
  return result;
}

void WatchedSteps::write_owed(const Progress& progress) {
  if (std::exchange(owes_statistics_, false)) folder_.log(progress, trainer_.statistics());
  if (profiler_.steps() > 0) folder_.write_profile(profiler_);
}

void WatchedSteps::finish(RunSummary& summary) {
  write_owed(summary.progress);
  if (!trainer_.statistics().was_skipped) summary.findings = amp::findings(trainer_.statistics());
  if (profiler_.steps() > 0) summary.profile = profiler_.profile();
}

}  // namespace mantissa::train
