#include <algorithm>
#include <set>
#include <unordered_map>

#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/train/optimizer.h"

namespace mantissa::train {
namespace {

constexpr std::string_view outside_prefix = "(outside).";

bool is_adamw(const ops::UpdateRule& rule) { return rule.kind == ops::UpdateRule::Kind::adamw; }

}  // namespace

bool Optimizer::Slot::lacks_state(const ops::UpdateRule& rule) const {
  return !first_moment.defined() && (is_adamw(rule) || rule.momentum != 0);
}

void Optimizer::Slot::make_state(const ops::UpdateRule& rule) const {
  if (!lacks_state(rule)) return;
  const auto zero_moment = [&] { return zeros_like(Tensor::empty_like(parameter, DType::f32)); };
  if (is_adamw(rule)) {
    second_moment = zero_moment();
    update_count = ops::integer_scalar(0, parameter.device());
  }
  first_moment = zero_moment();
}

void Optimizer::visit_slots(const nn::ModuleBase& model, const SlotVisitor& visit) const {
  std::unordered_map<const void*, std::string> names;
  for (const auto& [name, parameter] : model.named_parameters()) names.try_emplace(&parameter.state(), name);
  int64_t outside = 0;
  for (const Group& group : groups_) {
    for (const Slot& slot : group.slots) {
      const auto name = names.find(&slot.parameter.state());
      visit(name != names.end() ? name->second : concat(outside_prefix, outside++), group.rule, slot);
    }
  }
}

TensorMap Optimizer::state(const nn::ModuleBase& model) const {
  TensorMap state{{"updates", updates_}};
  std::set<const nn::ModuleBase*> saved_models{&model};
  visit_slots(model, [&](const std::string& name, const ops::UpdateRule& rule, const Slot& slot) {
    if (name.starts_with(outside_prefix)) {
      state[child_path(name, "value")] = slot.parameter;
      const nn::ModuleBase* other = nn::ModuleBase::model_of(slot.parameter);
      if (other != nullptr && saved_models.insert(other).second)
        add_prefixed(state, child_path(name, "buffers"), other->named_buffers());
    }
    if (slot.parameter.requires_grad()) slot.make_state(rule);
    if (!slot.first_moment.defined()) return;
    state[child_path(name, is_adamw(rule) ? "exp_avg" : "momentum_buffer")] = slot.first_moment;
    if (!is_adamw(rule)) return;
    state[child_path(name, "exp_avg_sq")] = slot.second_moment;
    state[child_path(name, "step")] = slot.update_count;
  });
  return state;
}

std::vector<std::string> Optimizer::without_state(const nn::ModuleBase& model) const {
  std::vector<std::string> names;
  visit_slots(model, [&](const std::string& name, const ops::UpdateRule& rule, const Slot& slot) {
    if (slot.lacks_state(rule) && !slot.parameter.requires_grad()) names.push_back(name);
  });
  return names;
}

void Optimizer::make_state(const nn::ModuleBase& model, const std::vector<std::string>& except) {
  visit_slots(model, [&](const std::string& name, const ops::UpdateRule& rule, const Slot& slot) {
    if (std::ranges::count(except, name) == 0) slot.make_state(rule);
  });
}

}  // namespace mantissa::train
