#pragma once

#include <utility>

#include "mantissa/autograd/cast_policy.h"
#include "mantissa/autograd/observer.h"

namespace mantissa::detail {

struct Observers {
  GuardStack<Observer*> guards;  ///< Null hides the ones further out.

  const Observers* if_any() const { return guards.innermost_or(nullptr) != nullptr ? this : nullptr; }

  template <class Event>
  void notify(void (Observer::*method)(const Event&), const Event& event) const {
    guards.find([&](Observer* observer) {
      if (observer != nullptr) (observer->*method)(event);
      return observer == nullptr;
    });
  }
};

/// What the guards have put in force on one thread.
struct Context {
  GuardStack<Recording*> tapes;  ///< Null for a NoGrad.
  GuardStack<const CastPolicy*> policies;
  Observers observers;
};

inline thread_local Context context;

/// Lifts every guard while an op's own code runs, so that the functions it calls are plain arithmetic.
class BareContext {
 public:
  BareContext() = default;
  ~BareContext() { context = std::move(outer_); }
  BareContext(const BareContext&) = delete;
  BareContext& operator=(const BareContext&) = delete;

  /// Null if there were none.
  const Observers* lifted_observers() const { return outer_.observers.if_any(); }

 private:
  Context outer_ = std::exchange(context, {});
};

}  // namespace mantissa::detail
