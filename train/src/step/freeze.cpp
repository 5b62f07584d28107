#include "mantissa/train/freeze.h"

#include <algorithm>
#include <unordered_set>

#include "mantissa/amp/autocast.h"
#include "mantissa/nn/norms.h"

namespace mantissa::train {

void freeze(nn::ModuleBase& model, const std::vector<std::string>& patterns) {
  if (patterns.empty()) return;
  // A policy does the matching, so that a pattern means the same here as there.
  amp::Policy rules = amp::Policy::bf16();
  for (const std::string& pattern : patterns) rules = rules.exempt(pattern);
  const amp::ResolvedPolicy matched(rules, model);

  std::vector<nn::ModuleBase*> layers;
  std::unordered_set<const void*> frozen;
  model.visit("", [&](const std::string& /*path*/, const nn::ModuleBase& layer) {
    if (!matched.has_rule_for(&layer.scope())) return;
    layers.push_back(const_cast<nn::ModuleBase*>(&layer));
    for (const Parameter& parameter : layer.parameters()) frozen.insert(&parameter.state());
  });
  if (std::ranges::none_of(model.parameters(), [&](const Parameter& parameter) {
        return parameter.requires_grad() && !frozen.contains(&parameter.state());
      }))
    throw InputError("freezing ", in_quotes(join(patterns, ",")), " leaves no parameter to train");

  for (nn::ModuleBase* layer : layers) {
    layer->set_requires_grad(false);
    if (dynamic_cast<nn::BatchNorm*>(layer) != nullptr) layer->eval();
  }
}

}  // namespace mantissa::train
