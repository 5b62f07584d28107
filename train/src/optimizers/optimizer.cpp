#include "mantissa/train/optimizer.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "optimizers/setting_checks.h"
#include "optimizers/updater.h"

#include "mantissa/core/error.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"

namespace mantissa::train {
namespace {

using Kind = ops::FusedRule::Kind;

std::shared_ptr<const Updater> adamw_updater(const AdamWOptions& options) {
  check_below_one("beta2", options.beta2);
  check_epsilon("AdamW's eps", options.eps);
  return fused_updater({.kind = Kind::adamw, .beta2 = options.beta2, .epsilon = options.eps});
}

Device device_of(const std::vector<ParameterGroup>& groups) {
  for (const ParameterGroup& group : groups) {
    if (!group.parameters.empty()) return group.parameters.front().device();
  }
  throw Error(
      "an optimiser needs at least one parameter; a model lists only those from add() and add_parameter()");
}

}  // namespace

Optimizer::Optimizer(const std::vector<ParameterGroup>& groups, std::shared_ptr<const UpdateRule> rule,
                     const OptimizerOptions& options)
    : Optimizer(groups, updater_for(std::move(rule)), options) {}

Optimizer::Optimizer(const std::vector<ParameterGroup>& groups, const std::shared_ptr<const Updater>& updater,
                     const OptimizerOptions& options)
    : device_(device_of(groups)),
      updates_(ops::integer_scalar(0, device_)),
      skip_counter_(amp::LossScaling::none(), device_) {
  const Tensor factors = Tensor::from(options.schedule.factors()).detach_to(device_);
  for (const ParameterGroup& given : groups) {
    Group& group = groups_.emplace_back(Group{updater, given.lr.value_or(options.lr),
                                              given.momentum.value_or(options.momentum),
                                              given.weight_decay.value_or(options.weight_decay), factors});
    check_not_negative("learning rate", group.lr);
    check_not_negative("weight decay", group.weight_decay);
    check_below_one(updater->momentum_name(), group.momentum);
    std::unordered_set<const void*> seen;
    for (const Parameter& parameter : given.parameters) {
      if (seen.insert(&parameter.state()).second) group.slots.push_back({parameter});
    }
  }
  refuse_parameters_in_two_groups();
}

Optimizer::Optimizer(const std::vector<const Optimizer*>& parts)
    : device_(!parts.empty() ? parts.front()->device()
                             : throw Error("Combined: needs at least one optimiser")),
      updates_(ops::integer_scalar(0, device_)),
      skip_counter_(amp::LossScaling::none(), device_) {
  for (const Optimizer* part : parts) {
    if (part->device() != device_ || part->updates() != 0)
      throw Error("Combined: its optimisers must be on one device, and must not have taken a step");
    chosen_at_ = std::min(chosen_at_, part->chosen_at_);
    groups_.insert(groups_.end(), part->groups_.begin(), part->groups_.end());
  }
  refuse_parameters_in_two_groups();
}

void Optimizer::refuse_parameters_in_two_groups() const {
  std::unordered_map<const void*, size_t> group_of;
  for (size_t index = 0; index < groups_.size(); ++index) {
    for (const Slot& slot : groups_[index].slots) {
      if (const auto [known, is_new] = group_of.try_emplace(&slot.parameter.state(), index); !is_new) {
        throw Error("a parameter of shape ", slot.parameter.shape(), " is in two groups, ", known->second,
                    " and ", index);
      }
    }
  }
}

void Optimizer::zero_grad() {
  for (Group& group : groups_) {
    for (Slot& slot : group.slots) slot.parameter.zero_grad();
  }
}

void Optimizer::keep_grad() {
  for (Parameter& parameter : parameters()) {
    if (const ScaledGradient gradient = parameter.pending_grad(); gradient.values.defined())
      parameter.adopt_grad(gradient);
  }
}

void Optimizer::check_group(size_t group) const {
  if (group >= groups_.size())
    throw Error("there is no parameter group ", group, "; the optimiser has ", groups_.size());
}

double Optimizer::lr(size_t group) const {
  check_group(group);
  const Tensor& factors = groups_[group].rate_factors;
  const int64_t position = std::clamp<int64_t>(updates(), 0, factors.numel() - 1);
  return groups_[group].lr * factors.as_strided({}, {}, position).item();
}

double Optimizer::share_of_peak_lr() const {
  double share = 1;
  for (size_t i = 0; i < groups_.size(); ++i) {
    const Tensor peak = ops::reduce(ops::Reducer::max, groups_[i].rate_factors, {0}, DType::f32);
    const double highest = std::max(groups_[i].lr, groups_[i].highest_lr) * peak.item();
    share = std::min(share, highest > 0 ? lr(i) / highest : 0);
  }
  return share;
}

void Optimizer::set_lr(double lr, size_t group) {
  check_group(group);
  check_not_negative("learning rate", lr);
  groups_[group].highest_lr = std::max(groups_[group].highest_lr, groups_[group].lr);
  groups_[group].lr = lr;
}

std::vector<double> Optimizer::base_rates() const {
  std::vector<double> rates(groups_.size());
  std::ranges::transform(groups_, rates.begin(), [](const Group& group) { return group.lr; });
  return rates;
}

std::vector<Parameter> Optimizer::parameters() const {
  std::vector<Parameter> all;
  for (const Group& group : groups_) {
    for (const Slot& slot : group.slots) all.push_back(slot.parameter);
  }
  return all;
}

std::vector<Tensor> Optimizer::schedules() const {
  std::vector<Tensor> all;
  for (const Group& group : groups_) {
    if (all.empty() || !all.back().is(group.rate_factors)) all.push_back(group.rate_factors);
  }
  return all;
}

std::string Optimizer::describe() const {
  std::vector<std::string> rules;
  for (const Group& group : groups_)
    rules.push_back(group.updater->describe(group.momentum, group.weight_decay));
  return join(rules, " | ");
}

Sgd::Sgd(const std::vector<ParameterGroup>& groups, const SgdOptions& options)
    : Optimizer(groups, fused_updater({.kind = options.nesterov ? Kind::nesterov : Kind::sgd}),
                {options.lr, options.momentum, options.weight_decay, options.schedule}) {}

AdamW::AdamW(const std::vector<ParameterGroup>& groups, const AdamWOptions& options)
    : Optimizer(groups, adamw_updater(options),
                {options.lr, options.beta1, options.weight_decay, options.schedule}) {}

Muon::Muon(const std::vector<ParameterGroup>& groups, const MuonOptions& options)
    : Optimizer(groups,
                fused_updater({.kind = options.nesterov ? Kind::nesterov : Kind::sgd},
                              ops::Orthogonalization{options.ns_steps, options.renormalize}),
                {options.lr, options.momentum, options.weight_decay, options.schedule}) {
  constexpr int64_t most_steps = 100;
  if (options.ns_steps < 1 || options.ns_steps > most_steps)
    throw InputError("Muon takes from 1 to ", most_steps, " Newton-Schulz steps, but got ", options.ns_steps);
  for (const ParameterGroup& group : groups) {
    for (const Parameter& parameter : group.parameters) {
      if (parameter.rank() < 2) {
        throw Error("Muon: needs matrices or filters, but a parameter has the shape ", parameter.shape(),
                    "; give it to another optimiser, and join the two with Combined");
      }
    }
  }
}

}  // namespace mantissa::train
