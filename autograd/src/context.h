#pragma once

#include <utility>

#include "mantissa/autograd/cast_policy.h"
#include "mantissa/autograd/observer.h"

namespace mantissa::detail {

/// What the guards have put in force on one thread.
struct Context {
  Recording* recording = nullptr;
  const CastPolicy* policy = nullptr;
  const ObserverGuard* observers = nullptr;
};

inline thread_local Context context;

/// Lifts every guard while an op's own code runs, so that the functions it calls are plain arithmetic.
class BareContext {
 public:
  BareContext() = default;
  ~BareContext() { context = outer_; }
  BareContext(const BareContext&) = delete;
  BareContext& operator=(const BareContext&) = delete;

 private:
  Context outer_ = std::exchange(context, {});
};

}  // namespace mantissa::detail
