#include "trainers/flags/validation.h"

#include <cmath>

namespace mantissa::apps {

data::ValidationOptions validation_options(const TrainFlags& flags, const StartingPoint& start) {
  const bool has_files = !flags.val_files.empty() || flags.val_text;
  if (flags.no_val && (flags.val_fraction > 0 || has_files))
    throw InputError("--no-val excludes --val-fraction and --val");
  if (flags.val_fraction > 0 && has_files) throw InputError("--val excludes --val-fraction");
  const bool began_without = start.is_resumed() && start.setting(validation_setting).empty();
  return {.reads_own = !flags.no_val && !began_without && !has_files, .fraction = flags.val_fraction};
}

void check_validation_flags(const TrainFlags& flags, const Job& job) {
  if (!job.settings.contains(validation_setting) && (flags.patience || !flags.monitor.empty()))
    throw InputError(flags.patience ? "--patience" : "--monitor",
                     " needs a validation set apart from the test set; hold one out with --val-fraction 0.1");
  const char* other = flags.default_trainer() == Program::bart  ? "val_token_accuracy"
                      : flags.default_trainer() == Program::gpt ? "val_perplexity"
                                                                : "val_accuracy";
  if (!flags.monitor.empty() && flags.monitor != "val_loss" && flags.monitor != other)
    throw InputError("--monitor takes val_loss or ", other, ", but got ", in_quotes(flags.monitor));
  if (!(flags.min_delta >= 0 && std::isfinite(flags.min_delta)))
    throw InputError("--min-delta must be finite and not negative, but is ", flags.min_delta);
  if (flags.min_delta != 0 && !flags.patience) throw InputError("--min-delta needs --patience");
}

std::optional<std::string> describe_validation_leak(const TrainFlags& flags, const StartingPoint& start,
                                                    const Job& job) {
  if (flags.val_fraction == 0 || !start.weights() || start.setting("model").empty() ||
      start.setting(validation_setting) == job.settings.at(validation_setting))
    return {};
  return concat("the validation figures are too high if the run of ", start.weights().value(),
                " was trained on the samples that this one holds out");
}

}  // namespace mantissa::apps
