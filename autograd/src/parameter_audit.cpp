#include "mantissa/autograd/parameter_audit.h"

#include "parameter_state.h"

#include "mantissa/core/error.h"

namespace mantissa {

void ParameterAudit::note_listed(const Tensor& parameter, std::string name, const Identity& predecessor,
                                 bool is_model_trained) {
  Sighting& sighting = sightings_[identity_of(parameter)];
  sighting.name = std::move(name);
  sighting.predecessor = predecessor;
  sighting.is_model_trained = is_model_trained;
}

void ParameterAudit::note_use(const Tensor& parameter, const Scope& layer) {
  // A tape that was made inside a model has not seen what the model lists.
  if (models_.empty()) return;
  Sighting& sighting = sightings_[identity_of(parameter)];
  if (sighting.shape_in_use || !sighting.name.empty()) return;
  sighting.shape_in_use = parameter.shape();
  sighting.layer = layer.path();
}

void ParameterAudit::absorb(const ParameterAudit& later) {
  std::erase_if(sightings_, [](const auto& entry) { return entry.first.expired(); });
  sightings_.insert(later.sightings_.begin(), later.sightings_.end());
}

void ParameterAudit::check(uint64_t chosen) const {
  for (const auto& [identity, sighting] : sightings_) {
    const auto parameter = identity.lock();
    if (parameter && parameter->holders == 0 && parameter->has_pending_grad())
      sighting.check(*parameter, chosen);
  }
}

void ParameterAudit::Sighting::check(const detail::ParameterState& parameter, uint64_t chosen) const {
  const bool is_new = parameter.frozen_since < chosen && parameter.trainable_since > chosen;
  if (name.empty()) {
    if (!shape_in_use || is_argument || (is_new && parameter.owner.expired())) return;
    throw Error("step: the model uses a parameter of shape ", *shape_in_use,
                layer.empty() ? "" : concat(" in ", layer),
                " that it does not list, so it is neither trained nor saved; make its layer with add() or "
                "itself with add_parameter(), or else freeze it");
  }
  const auto earlier = predecessor.lock();
  const bool was_replaced = earlier && earlier->holders > 0;
  if (was_replaced || (is_new && is_model_trained)) {
    throw Error(
        "step: no optimiser holds ", name, ", which was ",
        was_replaced ? "replaced" : (parameter.frozen_since > 0 ? "unfrozen" : "added"),
        " after the optimiser was made, so it is not trained; make the optimiser again, or else freeze it");
  }
}

}  // namespace mantissa
