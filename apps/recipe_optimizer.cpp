#include "recipe_optimizer.h"

#include <algorithm>

namespace mantissa::apps {
namespace {

train::Schedule schedule_over(int64_t epochs, const models::Recipe& recipe, const RunLength& length) {
  const int64_t steps = epochs * length.batches_per_epoch;
  const int64_t warmup =
      steps == 0 ? 0 : (epochs < recipe.epochs ? std::min(length.warmup, steps) : length.warmup);
  if (recipe.schedule == "linear") return train::Schedule::linear(steps, warmup);
  if (recipe.schedule == "cosine") return train::Schedule::cosine(steps, warmup);
  return train::Schedule::constant(warmup);
}

/// The parameters of each side group, and then all the others that are not frozen.
std::vector<std::vector<Parameter>> split_parameters(const models::Recipe& recipe,
                                                     const nn::ModuleBase& model) {
  const auto& sides = recipe.side_groups;
  std::vector<std::vector<Parameter>> groups(sides.size() + 1);
  for (const nn::NamedParameter& named : model.named_parameters()) {
    const auto side = std::ranges::find_if(
        sides, [&](const models::SideGroup& group) { return named.name.ends_with(group.ending); });
    if (side != sides.end() || named.parameter.requires_grad())
      groups[side - sides.begin()].push_back(named.parameter);
  }
  return groups;
}

std::unique_ptr<train::Optimizer> make_muon(const models::Recipe& recipe, const nn::ModuleBase& model,
                                            const RunLength& length) {
  const std::vector<std::vector<Parameter>> groups = split_parameters(recipe, model);
  const train::Muon muon(groups.back(), {.lr = recipe.lr,
                                         .momentum = recipe.momentum,
                                         .weight_decay = 0,
                                         .ns_steps = 3,
                                         .renormalize = true,
                                         .schedule = schedule_over(recipe.epochs, recipe, length)});
  std::vector<std::unique_ptr<train::Sgd>> sides;
  std::vector<const train::Optimizer*> parts{&muon};
  for (const models::SideGroup& side : recipe.side_groups) {
    // A task's loss is the batch's mean.
    const double lr = side.lr * static_cast<double>(length.batch_size);
    const int64_t epochs = std::min(side.epochs.value_or(recipe.epochs), recipe.epochs);
    sides.push_back(std::make_unique<train::Sgd>(
        groups[sides.size()], train::SgdOptions{.lr = lr,
                                                .momentum = side.momentum,
                                                .weight_decay = lr > 0 ? recipe.weight_decay / lr : 0,
                                                .nesterov = true,
                                                .schedule = schedule_over(epochs, recipe, length)}));
    parts.push_back(sides.back().get());
  }
  return std::make_unique<train::Combined>(parts);
}

}  // namespace

std::unique_ptr<train::Optimizer> make_optimizer(const models::Recipe& recipe, const nn::ModuleBase& model,
                                                 const RunLength& length) {
  if (recipe.optimizer == "muon") return make_muon(recipe, model, length);
  const train::Schedule schedule = schedule_over(recipe.epochs, recipe, length);
  const std::vector<train::ParameterGroup> groups{
      {model.parameters(), recipe.lr, recipe.momentum, recipe.weight_decay}};
  if (recipe.optimizer == "adamw")
    return std::make_unique<train::AdamW>(groups,
                                          train::AdamWOptions{.beta2 = recipe.beta2, .schedule = schedule});
  return std::make_unique<train::Sgd>(groups, train::SgdOptions{.schedule = schedule});
}

void freeze_finished_groups(const models::Recipe& recipe, const nn::ModuleBase& model, int64_t epoch) {
  if (recipe.side_groups.empty()) return;
  std::vector<std::vector<Parameter>> groups = split_parameters(recipe, model);
  for (size_t i = 0; i < recipe.side_groups.size(); ++i) {
    if (const std::optional<int64_t> last = recipe.side_groups[i].epochs) {
      for (Parameter& parameter : groups[i]) parameter.set_requires_grad(epoch < *last);
    }
  }
}

}  // namespace mantissa::apps
