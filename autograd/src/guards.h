#pragma once

#include <optional>
#include <utility>

#include "mantissa/autograd/cast_policy.h"
#include "mantissa/autograd/observer.h"
#include "mantissa/core/context.h"

namespace mantissa::detail {

struct Observers {
  const GuardStack<Observer*>& guards;

  template <class Visit>
  void for_each(Visit visit) const {
    guards.find([&](Observer* observer) {
      if (observer != nullptr) visit(*observer);
      return observer == nullptr;
    });
  }

  template <class Event>
  void notify(void (Observer::*method)(const Event&), const Event& event) const {
    for_each([&](Observer& observer) { (observer.*method)(event); });
  }
};

/// Lifts the tapes, policies and observers while an op's own code runs, so that the functions it calls are
/// plain arithmetic.
class BareContext {
 public:
  BareContext() = default;
  ~BareContext() { guards_ = std::move(lifted_); }
  BareContext(const BareContext&) = delete;
  BareContext& operator=(const BareContext&) = delete;

  /// Null if there were none.
  const Observers* lifted_observers() const {
    return lifted_.observers.innermost_or(nullptr) != nullptr ? &observers_ : nullptr;
  }

 private:
  DispatchGuards& guards_ = context().dispatch;
  DispatchGuards lifted_ = std::exchange(guards_, {});
  Observers observers_{lifted_.observers};
};

/// Has a tape record this thread's ops for the guard's lifetime.
class TapeGuard {
 public:
  explicit TapeGuard(Recording& tape) : guard_(context().dispatch.tapes, &tape) {}

 private:
  GuardStack<Recording*>::Guard guard_;
};

/// This thread's tapes, as one op finds them.
struct Tapes {
  Tapes();

  Recording* recording() const { return is_paused ? nullptr : open; }

  Recording* open = nullptr;  ///< The innermost that has yet to be used.
  bool is_paused = false;
};

/// Puts `tf32` in force, at no cost if it is already.
class Tf32Choice {
 public:
  explicit Tf32Choice(bool tf32) {
    if (tf32 != ops::tf32_allowed()) guard_.emplace(tf32);
  }

 private:
  std::optional<ops::Tf32Guard> guard_;
};

/// Is in force inside a composite's body and a recorded backward pass: products run in the op's dtype and
/// other arithmetic in f32. Each product takes the next place in the op's `rounder`, if one is given.
class InnerPolicy final : public CastPolicy {
 public:
  explicit InnerPolicy(DType dtype, const Rounder* rounder = nullptr) : dtype_(dtype), rounder_(rounder) {}

  DType choose(const OpDef& op, Inputs /*inputs*/, DType /*widest*/) const override {
    return op.precision() == PrecisionClass::lower && is_floating(dtype_) ? dtype_ : DType::f32;
  }
  bool allows_tf32(const OpDef& /*op*/) const override { return ops::tf32_allowed(); }
  RoundingPlan plan_rounding(const OpDef& op, Inputs /*inputs*/, Journal* /*journal*/) const override {
    return rounder_ != nullptr && op.uses_rounder() ? rounder_->plan_for_product(products_++)
                                                    : RoundingPlan();
  }

 private:
  DType dtype_;
  const Rounder* rounder_;
  mutable size_t products_ = 0;
  CastPolicyGuard guard_{this};
};

}  // namespace mantissa::detail
