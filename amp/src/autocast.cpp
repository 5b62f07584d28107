#include "mantissa/amp/autocast.h"

#include <fnmatch.h>

#include <algorithm>

#include "mantissa/autograd/parameter.h"

namespace mantissa::amp {
namespace {

struct Layer {
  const Scope* scope;
  std::string path;
};

/// Parents come before their children.
std::vector<Layer> layers_of(const Scope& model) {
  std::vector<Layer> layers{{&model, ""}};
  for (size_t i = 0; i < layers.size(); ++i) {
    for (const Scope* child : layers[i].scope->children())
      layers.push_back({child, child_path(layers[i].path, child->name())});
  }
  return layers;
}

[[noreturn]] void throw_no_match(const LayerRule& rule, const std::vector<Layer>& layers) {
  std::vector<std::string> paths;
  for (size_t i = 1; i < layers.size(); ++i) paths.push_back(layers[i].path);
  throw InputError("no layer matches ", in_quotes(rule.pattern), "; ",
                   paths.empty() ? "the model has no layers"
                                 : "the nearest are: " + join(near_misses(rule.pattern, paths)));
}

DType first_operand_dtype(const OpDef& op, Inputs inputs, DType otherwise) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (op.is_operand(i) && inputs[i].defined() && is_floating(inputs[i].dtype())) return inputs[i].dtype();
  }
  return otherwise;
}

void refuse_master_weights(const OpDef& op, Inputs inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_weight = op.role(i) == Role::weight || op.role(i) == Role::bias;
    if (is_weight && inputs[i].defined() && is_parameter(inputs[i]) && inputs[i].dtype() == DType::f32) {
      throw Error(op.name(),
                  ": O3 keeps no master weights, but this parameter is f32; call set_dtype() on the model, "
                  "or use O2");
    }
  }
}

}  // namespace

ResolvedPolicy::ResolvedPolicy(Policy policy) : policy_(std::move(policy)) {
  if (!policy_.layer_rules().empty()) {
    throw Error("the policy has a rule for the layer ", in_quotes(policy_.layer_rules().front().pattern),
                ", so it needs a model: write Autocast(policy, model)");
  }
}

ResolvedPolicy::ResolvedPolicy(Policy policy, const Scope& model) : policy_(std::move(policy)) {
  if (policy_.layer_rules().empty()) return;
  const std::vector<Layer> layers = layers_of(model);
  for (const LayerRule& rule : policy_.layer_rules()) {
    bool matched = false;
    for (const Layer& layer : layers) {
      if (fnmatch(rule.pattern.c_str(), layer.path.c_str(), 0) != 0) continue;
      dtype_by_scope_[layer.scope->id()] = rule.dtype;
      matched = true;
    }
    if (!matched) throw_no_match(rule, layers);
  }
  for (const Layer& layer : layers) {
    const std::optional<DType> inherited = rule_for(layer.scope);
    if (!inherited) continue;
    for (const Scope* child : layer.scope->children()) dtype_by_scope_.try_emplace(child->id(), *inherited);
  }
}

std::optional<DType> ResolvedPolicy::rule_for(const Scope* layer) const {
  const auto found = layer != nullptr ? dtype_by_scope_.find(layer->id()) : dtype_by_scope_.end();
  return found != dtype_by_scope_.end() ? std::optional(found->second) : std::nullopt;
}

DType ResolvedPolicy::layer_dtype(const Scope& layer) const {
  return rule_for(&layer).value_or(policy_.dtype());
}

DType ResolvedPolicy::choose(const OpDef& op, Inputs inputs, DType widest) const {
  const DType dtype = rule_for(Scope::current()).value_or(choose_without_rule(op, inputs, widest));
  if (policy_.level() == OptLevel::O3 && is_16_bit(dtype)) refuse_master_weights(op, inputs);
  return dtype;
}

bool ResolvedPolicy::allows_tf32(const OpDef& op) const {
  if (!policy_.uses_tf32() || rule_for(Scope::current()) || std::ranges::count(policy_.denied(), &op) > 0)
    return false;
  return op.precision() == PrecisionClass::lower || std::ranges::count(policy_.allowed(), &op) > 0;
}

DType ResolvedPolicy::choose_without_rule(const OpDef& op, Inputs inputs, DType widest) const {
  if (std::ranges::count(policy_.denied(), &op) > 0) return DType::f32;
  if (std::ranges::count(policy_.allowed(), &op) > 0) return policy_.dtype();
  if (policy_.level() == OptLevel::O0) return widest;
  if (policy_.level() != OptLevel::O1 && op.kind() != OpKind::loss) return policy_.dtype();
  switch (op.precision()) {
    case PrecisionClass::lower:
      return policy_.dtype();
    case PrecisionClass::fp32:
      return DType::f32;
    case PrecisionClass::as_is:
      return first_operand_dtype(op, inputs, widest);
    case PrecisionClass::widest:
      break;
  }
  return widest;
}

}  // namespace mantissa::amp
