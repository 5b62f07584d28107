#include "run/evaluator.h"

#include <bit>

#include "ranks/shared_step.h"

#include "mantissa/ops/elementwise.h"
#include "mantissa/train/data_parallel.h"

namespace mantissa::train {
namespace {

/// The model in eval(), under the trainer's policy.
struct Evaluating {
  explicit Evaluating(Trainer& trainer) : autocast(trainer.autocast()), mode(trainer.model()) {}

  amp::Autocast autocast;
  nn::EvalMode mode;
};

/// Ranks that measured different values would stop, or change their learning rates, at different times.
Metrics first_ranks_metrics(const Metrics& own) {
  if (ranks().count == 1) return own;
  // As bits, since JSON has no NaN.
  std::map<std::string, int64_t> bits;
  for (const auto& [name, value] : own) bits[name] = std::bit_cast<int64_t>(value);
  bits = Json::parse(broadcast(to_text(bits, -1)));
  Metrics metrics;
  for (const auto& [name, value] : bits) metrics[name] = std::bit_cast<double>(value);
  return metrics;
}

}  // namespace

void Evaluator::evaluate(Progress& progress) {
  latest_ = validate(progress);
  has_validation_set_ = !latest_.empty();
  if (!has_validation_set_) {
    if (best_.step() > 0) throw InputError("the task's validate() gave metrics before, but now gives none");
    if (options_.patience || !options_.monitor.empty())
      throw InputError(
          "RunOptions::patience and monitor need a validation set, but the task's validate() gave no "
          "metrics");
    latest_ = test(progress, /*is_final=*/progress.steps >= progress.total_steps);
  }
  if (options_.after_evaluation) options_.after_evaluation(progress, latest_);
}

Metrics Evaluator::finish(const Progress& progress) {
  if (!has_validation_set_) return latest_;
  if (best_.step() > 0) latest_ = best_.restore();
  Metrics metrics = test(progress, /*is_final=*/true);
  metrics.insert(latest_.begin(), latest_.end());
  return metrics;
}

Metrics Evaluator::validate(Progress& progress) {
  const Evaluating evaluating(trainer_);
  Metrics metrics;
  for (const auto& [name, value] : measure(&Task::validate))
    metrics[name.starts_with(validation_prefix) ? name : validation_prefix + name] = value;
  if (metrics.empty()) return metrics;
  best_.consider(progress.steps, metrics);
  if (best_.step() == progress.steps) {
    progress.best_step = progress.steps;
    progress.best_epoch = progress.epoch;
  }
  folder_.log(progress, metrics);
  listener_.on_validation(progress, metrics);
  return metrics;
}

Metrics Evaluator::test(const Progress& progress, bool is_final) {
  const Evaluating evaluating(trainer_);
  Metrics metrics = measure(is_final ? &Task::evaluate_finally : &Task::evaluate);
  folder_.log(progress, metrics, /*is_of_best_weights=*/progress.best_step > 0);
  listener_.on_evaluation(progress, metrics);
  return metrics;
}

Metrics Evaluator::measure(Metrics (Task::*evaluation)()) {
  amp::RoundingState* rounding = ranks().count > 1 ? trainer_.rounding_state() : nullptr;
  const Device device = trainer_.optimizer().device();
  const Tensor earlier_saturations =
      rounding != nullptr ? ops::clone(rounding->saturation_counter(device)) : Tensor();
  const Metrics metrics = (task_.*evaluation)();
  if (rounding != nullptr) add_others_saturations(rounding->saturation_counter(device), earlier_saturations);
  return first_ranks_metrics(metrics);
}

}  // namespace mantissa::train
