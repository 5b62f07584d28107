#include "mantissa/train/make_optimizer.h"

#include <algorithm>
#include <cmath>

#include "mantissa/core/error.h"
#include "mantissa/train/adaptive_optimizers.h"

namespace mantissa::train {
namespace {

[[noreturn]] void refuse_name(std::string_view kind, const std::string& name,
                              std::vector<std::string> known) {
  const std::string last = known.back();
  known.pop_back();
  throw InputError("the ", kind, " must be ", join(known), " or ", last, ", but is ", in_quotes(name));
}

/// After the warm-up, the learning rate falls to a tenth at each third of the run, as ResNet's did.
Schedule steps_at_thirds(int64_t steps, int64_t warmup) {
  std::vector<float> factors = Schedule::step(steps, std::max<int64_t>((steps + 2) / 3, 1)).factors();
  const Schedule rise = Schedule::constant(warmup);
  for (int64_t step = 0; step < warmup; ++step) factors[step] *= rise.factors()[step];
  return Schedule(std::move(factors));
}

/// Lifts a decay to zero, so that it ends at `share`.
Schedule ending_at(double share, const Schedule& decay, int64_t warmup) {
  std::vector<float> factors = decay.factors();
  for (int64_t step = warmup; step < std::ssize(factors); ++step)
    factors[step] = static_cast<float>(share + (1 - share) * factors[step]);
  return Schedule(std::move(factors));
}

/// `epochs` is less than the run's for a group whose schedule ends early.
Schedule schedule_over(int64_t epochs, const models::Hyperparameters& hyperparameters,
                       const RunLength& length) {
  const int64_t steps = epochs * length.batches_per_epoch;
  int64_t warmup = warmup_steps(hyperparameters, length);
  if (steps == 0 || epochs < hyperparameters.epochs) warmup = std::min(warmup, steps);
  if (hyperparameters.schedule == "linear")
    return ending_at(hyperparameters.final_lr_share, Schedule::linear(steps, warmup), warmup);
  if (hyperparameters.schedule == "cosine")
    return ending_at(hyperparameters.final_lr_share, Schedule::cosine(steps, warmup), warmup);
  if (hyperparameters.schedule == "constant") return Schedule::constant(warmup);
  if (warmup < 0 || warmup > steps)
    throw InputError("a warm-up of ", warmup, " updates does not fit a schedule of ", steps);
  if (hyperparameters.schedule == "step") return steps_at_thirds(steps, warmup);
  if (hyperparameters.schedule == "one-cycle") {
    const double share = static_cast<double>(warmup) / static_cast<double>(std::max<int64_t>(steps, 1));
    return Schedule::one_cycle(steps, {.pct_start = share});
  }
  refuse_name("schedule", hyperparameters.schedule, schedule_names());
}

/// The parameters of each SGD group, and then all the others that are not frozen.
std::vector<std::vector<Parameter>> split_parameters(const models::Hyperparameters& hyperparameters,
                                                     const nn::ModuleBase& model) {
  const auto& sgd_groups = hyperparameters.sgd_groups;
  std::vector<std::vector<Parameter>> groups(sgd_groups.size() + 1);
  for (const nn::NamedParameter& named : model.named_parameters()) {
    const auto match = std::ranges::find_if(
        sgd_groups, [&](const models::SgdGroup& group) { return named.name.ends_with(group.name_suffix); });
    if (match != sgd_groups.end() || named.parameter.requires_grad())
      groups[match - sgd_groups.begin()].push_back(named.parameter);
  }
  return groups;
}

std::unique_ptr<Optimizer> make_muon(const models::Hyperparameters& hyperparameters,
                                     const nn::ModuleBase& model, const RunLength& length) {
  const std::vector<std::vector<Parameter>> groups = split_parameters(hyperparameters, model);
  const Muon muon(groups.back(),
                  {.lr = hyperparameters.lr,
                   .momentum = hyperparameters.momentum,
                   .weight_decay = 0,
                   .ns_steps = 3,
                   .renormalize = true,
                   .schedule = schedule_over(hyperparameters.epochs, hyperparameters, length)});
  std::vector<std::unique_ptr<Sgd>> sgds;
  std::vector<const Optimizer*> parts{&muon};
  const int64_t batch_size =
      std::min(hyperparameters.batch_size, length.training_samples.value_or(hyperparameters.batch_size));
  for (const models::SgdGroup& group : hyperparameters.sgd_groups) {
    // The group's learning rate is for a summed loss, but a task gives the batch's mean.
    const double lr = group.lr * static_cast<double>(batch_size);
    const int64_t epochs = std::min(group.epochs.value_or(hyperparameters.epochs), hyperparameters.epochs);
    sgds.push_back(std::make_unique<Sgd>(
        groups[sgds.size()], SgdOptions{.lr = lr,
                                        .momentum = group.momentum,
                                        .weight_decay = lr > 0 ? hyperparameters.weight_decay / lr : 0,
                                        .nesterov = true,
                                        .schedule = schedule_over(epochs, hyperparameters, length)}));
    parts.push_back(sgds.back().get());
  }
  return std::make_unique<Combined>(parts);
}

}  // namespace

std::vector<std::string> optimizer_names() {
  return {"sgd", "adam", "adamw", "rmsprop", "lion", "adafactor", "muon"};
}

std::vector<std::string> schedule_names() { return {"constant", "linear", "cosine", "step", "one-cycle"}; }

models::Hyperparameters with_optimizer(models::Hyperparameters hyperparameters, const std::string& name) {
  if (name == hyperparameters.optimizer) return hyperparameters;
  if (name == "muon")
    throw InputError("Muon needs a recipe with rates for the biases and the head, as airbench has");
  const std::map<std::string, OptimizerOptions> defaults{
      {"sgd", {hyperparameters.lr, 0.9}},
      {"adam", {AdamOptions().lr, AdamOptions().beta1}},
      {"adamw", {hyperparameters.lr, AdamWOptions().beta1, AdamWOptions().weight_decay}},
      {"rmsprop", {RmsPropOptions().lr}},
      {"lion", {LionOptions().lr, LionOptions().beta1}},
      {"adafactor", {AdafactorOptions().lr}}};
  const auto own = defaults.find(name);
  if (own == defaults.end()) refuse_name("optimiser", name, optimizer_names());
  hyperparameters.optimizer = name;
  hyperparameters.lr = own->second.lr;
  hyperparameters.momentum = own->second.momentum;
  hyperparameters.weight_decay = own->second.weight_decay;
  hyperparameters.sgd_groups.clear();
  return hyperparameters;
}

int64_t warmup_steps(const models::Hyperparameters& hyperparameters, const RunLength& length) {
  if (length.warmup) return *length.warmup;
  const int64_t steps = hyperparameters.epochs * length.batches_per_epoch;
  if (hyperparameters.schedule == "one-cycle")
    return std::llround(OneCycleOptions().pct_start * static_cast<double>(steps));
  if (hyperparameters.schedule == "constant") return hyperparameters.warmup;
  // The default suits the model's usual data. A shorter run must leave the learning rate time to decay.
  return std::min(hyperparameters.warmup, steps / 4);
}

std::unique_ptr<Optimizer> make_optimizer(const models::Hyperparameters& hyperparameters,
                                          const nn::ModuleBase& model, const RunLength& length) {
  if (hyperparameters.optimizer == "muon") return make_muon(hyperparameters, model, length);
  const Schedule schedule = schedule_over(hyperparameters.epochs, hyperparameters, length);
  std::vector<ParameterGroup> groups{
      {{}, hyperparameters.lr, hyperparameters.momentum, hyperparameters.weight_decay}};
  if (!hyperparameters.decays_vectors)
    groups.push_back({{}, hyperparameters.lr, hyperparameters.momentum, 0});
  for (const Parameter& parameter : model.parameters())
    (parameter.rank() < 2 ? groups.back() : groups.front()).parameters.push_back(parameter);
  const std::string& name = hyperparameters.optimizer;
  if (name == "sgd") return std::make_unique<Sgd>(groups, SgdOptions{.schedule = schedule});
  if (name == "adam") return std::make_unique<Adam>(groups, AdamOptions{.schedule = schedule});
  if (name == "adamw")
    return std::make_unique<AdamW>(groups,
                                   AdamWOptions{.beta2 = hyperparameters.beta2, .schedule = schedule});
  if (name == "rmsprop") return std::make_unique<RmsProp>(groups, RmsPropOptions{.schedule = schedule});
  if (name == "lion") return std::make_unique<Lion>(groups, LionOptions{.schedule = schedule});
  if (name == "adafactor") return std::make_unique<Adafactor>(groups, AdafactorOptions{.schedule = schedule});
  refuse_name("optimiser", name, optimizer_names());
}

void freeze_finished_groups(const models::Hyperparameters& hyperparameters, const nn::ModuleBase& model,
                            int64_t epoch) {
  if (hyperparameters.sgd_groups.empty()) return;
  std::vector<std::vector<Parameter>> groups = split_parameters(hyperparameters, model);
  for (size_t i = 0; i < hyperparameters.sgd_groups.size(); ++i) {
    if (const std::optional<int64_t> last = hyperparameters.sgd_groups[i].epochs) {
      for (Parameter& parameter : groups[i]) parameter.set_requires_grad(epoch < *last);
    }
  }
}

}  // namespace mantissa::train
