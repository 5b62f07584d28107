#pragma once

#include <optional>
#include <unordered_map>

#include "mantissa/amp/policy.h"
#include "mantissa/autograd/cast_policy.h"
#include "mantissa/core/scope.h"

namespace mantissa::amp {

/// A policy whose layer rules have been matched against a model, so that no op compares paths.
class ResolvedPolicy final : public CastPolicy {
 public:
  /// For a policy without layer rules.
  explicit ResolvedPolicy(Policy policy);
  /// Any module converts to its Scope. A rule that matches no layer is an InputError that lists the near
  /// misses.
  ResolvedPolicy(Policy policy, const Scope& model);

  const Policy& policy() const { return policy_; }
  /// The layer's own dtype if a rule covers it, and otherwise the policy's.
  DType layer_dtype(const Scope& layer) const;

  DType choose(const OpDef& op, Inputs inputs, DType widest) const override;
  bool allows_tf32(const OpDef& op) const override;

 private:
  std::optional<DType> rule_for(const Scope* layer) const;
  DType choose_without_rule(const OpDef& op, Inputs inputs, DType widest) const;

  Policy policy_;
  std::unordered_map<uint64_t, DType> dtype_by_scope_;
};

/// Puts a policy in force on this thread for the guard's lifetime, and changes no model. The innermost guard
/// wins, so `Autocast off(Policy::fp32())` switches autocast off. Backward follows what forward did, under
/// any guard or none.
class Autocast {
 public:
  explicit Autocast(const Policy& policy) : own_(policy), guard_(&*own_) {}
  /// A policy with layer rules needs the model that their paths start from.
  Autocast(const Policy& policy, const Scope& model) : own_(std::in_place, policy, model), guard_(&*own_) {}
  /// Saves resolving the rules again. `policy` must outlive the guard.
  explicit Autocast(const ResolvedPolicy& policy) : guard_(&policy) {}
  explicit Autocast(ResolvedPolicy&&) = delete;

 private:
  std::optional<ResolvedPolicy> own_;
  CastPolicyGuard guard_;
};

}  // namespace mantissa::amp
