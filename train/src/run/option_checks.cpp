#include "run/option_checks.h"

#include <algorithm>

#include "mantissa/train/data_parallel.h"

namespace mantissa::train {

int64_t total_steps(const Task& task, const RunOptions& options) {
  int64_t steps = 0;
  if (options.epochs < 0 || __builtin_mul_overflow(options.epochs, task.batches_per_epoch(), &steps)) {
    throw InputError("cannot train for ", options.epochs, " epochs");
  }
  if (options.max_steps.value_or(0) < 0 || options.checkpoint_every < 0 || options.stats_every < 0 ||
      options.log_every < 1) {
    throw InputError(
        "the step limit and the intervals cannot be negative, and the log interval must be "
        "positive");
  }
  return std::min(steps, options.max_steps.value_or(steps));
}

void require_first_ranks_settings(const RunOptions& options, const BestEpoch& best, const Trainer& trainer) {
  Settings settings = best.settings();
  settings["the patience"] = concat(options.patience.value_or(0));
  settings["the policy"] = amp::to_json(trainer.policy());
  for (const auto& [name, value] : settings) {
    if (const std::string first = broadcast(value); first != value)
      throw InputError(name, " is ", in_quotes(value), " here, but ", in_quotes(first), " on rank 0");
  }
}

}  // namespace mantissa::train
