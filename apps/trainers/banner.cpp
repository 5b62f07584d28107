#include "trainers/banner.h"

#include <fmt/format.h>

#include "common/terminal.h"

#include "mantissa/amp/plan.h"
#include "mantissa/core/ranks.h"

namespace mantissa::apps {

void print_banner(const TrainFlags& flags, const models::Hyperparameters& hyperparameters, const Job& job,
                  const train::Trainer& trainer, Device device) {
  int64_t frozen = 0;
  for (const Parameter& parameter : job.model.parameters())
    frozen += parameter.requires_grad() ? 0 : parameter.numel();
  const std::string training = fmt::format(
      "; {} at {}, batch {}{}, epochs {}, seed {}", hyperparameters.optimizer, hyperparameters.lr,
      hyperparameters.batch_size, flags.grad_accum_steps > 1 ? concat(" x ", flags.grad_accum_steps) : "",
      hyperparameters.epochs, flags.seed);
  print_line(aligned_table({
      {"device", describe_device(flags.precision, device)},
      {"precision", describe_precision(trainer, device)},
      {"data", job.data_description},
      {"model", concat(flags.model, ", ", job.model.num_parameters(), " parameters",
                       flags.freeze.empty() && !flags.lora_rank ? "" : concat(", ", frozen, " frozen"),
                       flags.only_measures() ? "" : training)},
  }));
  if (hyperparameters.batch_size < ranks().count)
    print_line(
        "note: a batch has fewer samples than there are ranks, so each rank takes all of it; raise "
        "--batch-size");
  for (const std::string& note : job.notes) print_line("note: " + printable(note));
}

void print_plan(const train::Trainer& trainer, train::Task& task) {
  task.select_batch(0, 0);
  const amp::Autocast autocast = trainer.autocast();
  const std::vector<amp::PlannedOp> plan = amp::trace_plan([&] { task.micro_batch_loss(0); });
  print_line("\n" + aligned_table(amp::plan_table(plan)));
  if (const std::string note = amp::fast_path_note(plan); !note.empty()) print_line("\nnote: " + note);
}

}  // namespace mantissa::apps
