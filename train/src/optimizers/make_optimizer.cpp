#include "mantissa/train/make_optimizer.h"

#include <algorithm>

#include "mantissa/core/error.h"

namespace mantissa::train {
namespace {

/// `epochs` is less than the run's for a group whose schedule ends early.
Schedule schedule_over(int64_t epochs, const models::Hyperparameters& hyperparameters,
                       const RunLength& length) {
  const int64_t steps = epochs * length.batches_per_epoch;
  int64_t warmup = warmup_steps(hyperparameters, length);
  if (steps == 0 || epochs < hyperparameters.epochs) warmup = std::min(warmup, steps);
  if (hyperparameters.schedule == "linear") return Schedule::linear(steps, warmup);
  if (hyperparameters.schedule == "cosine") return Schedule::cosine(steps, warmup);
  if (hyperparameters.schedule == "constant") return Schedule::constant(warmup);
  throw InputError("the schedule must be constant, linear or cosine, but is ",
                   in_quotes(hyperparameters.schedule));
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

int64_t warmup_steps(const models::Hyperparameters& hyperparameters, const RunLength& length) {
  if (length.warmup) return *length.warmup;
  if (hyperparameters.schedule == "constant") return hyperparameters.warmup;
  // The default suits the model's usual data. A shorter run must leave the learning rate time to decay.
  return std::min(hyperparameters.warmup, hyperparameters.epochs * length.batches_per_epoch / 4);
}

std::unique_ptr<Optimizer> make_optimizer(const models::Hyperparameters& hyperparameters,
                                          const nn::ModuleBase& model, const RunLength& length) {
  if (hyperparameters.optimizer == "muon") return make_muon(hyperparameters, model, length);
  const Schedule schedule = schedule_over(hyperparameters.epochs, hyperparameters, length);
  const std::vector<ParameterGroup> groups{
      {model.parameters(), hyperparameters.lr, hyperparameters.momentum, hyperparameters.weight_decay}};
  if (hyperparameters.optimizer == "adamw")
    return std::make_unique<AdamW>(groups,
                                   AdamWOptions{.beta2 = hyperparameters.beta2, .schedule = schedule});
  if (hyperparameters.optimizer == "sgd")
    return std::make_unique<Sgd>(groups, SgdOptions{.schedule = schedule});
  throw InputError("the optimiser must be sgd, adamw or muon, but is ", in_quotes(hyperparameters.optimizer));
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
