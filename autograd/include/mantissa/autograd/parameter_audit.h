#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "mantissa/autograd/parameter.h"
#include "mantissa/core/scope.h"

namespace mantissa {

/// Follows the trainable parameters of one pass that no optimiser holds, to tell a mistake from a choice.
/// Giving an optimiser a part of a model is a choice, and so is passing a Parameter to a model as its input.
class ParameterAudit {
 public:
  using Identity = std::weak_ptr<detail::ParameterState>;

  /// True only the first time. A model that is called from outside any other then lists its parameters.
  bool is_first_visit(const Scope& model) { return models_.insert(model.id()).second; }
  /// `predecessor` last had that name. `is_model_trained` is whether an optimiser holds any of the model.
  void note_listed(const Tensor& parameter, std::string name, const Identity& predecessor,
                   bool is_model_trained);
  void note_argument(const Tensor& parameter) { sightings_[identity_of(parameter)].is_argument = true; }
  void note_use(const Tensor& parameter, const Scope& layer);
  void absorb(const ParameterAudit& later);

  /// Throws if one of them has a gradient and was left out of the optimiser by mistake. The optimiser that
  /// is about to step got its parameters at the moment `chosen`.
  void check(uint64_t chosen) const;

  static Identity identity_of(const Tensor& parameter) { return parameter.state().lineage.parameter; }

 private:
  struct Sighting {
    std::string name;  ///< Empty if no model lists it.
    Identity predecessor;
    bool is_model_trained = false;
    bool is_argument = false;
    std::optional<Shape> shape_in_use;  ///< Set once an op inside a model has used it.
    std::string layer;

    void check(const detail::ParameterState& parameter, uint64_t chosen) const;
  };

  std::set<uint64_t> models_;
  std::map<Identity, Sighting, std::owner_less<>> sightings_;
};

}  // namespace mantissa
