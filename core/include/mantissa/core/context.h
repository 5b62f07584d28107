#pragma once

#include <mutex>

#include "mantissa/core/guard_stack.h"
#include "mantissa/core/random.h"
#include "mantissa/core/scope.h"

namespace mantissa {

class CastPolicy;
class Observer;
namespace ops {
class ConversionClock;
}

namespace detail {

class Recording;

/// The guards that dispatch() obeys, and lifts while an op's own code runs.
struct DispatchGuards {
  GuardStack<Recording*> tapes;  ///< Null for a NoGrad.
  GuardStack<const CastPolicy*> policies;
  GuardStack<Observer*> observers;  ///< Null hides the ones further out.
  /// Made by the first capture. Threads that share these guards hold it while they use the tapes and
  /// observers.
  std::shared_ptr<std::recursive_mutex> mutex;
};

struct ContextState {
  DispatchGuards dispatch;
  GuardStack<ScopeGuard::Visit> scopes;
  GuardStack<bool> tf32;
  GuardStack<ops::ConversionClock*> conversion_clocks;
  GuardStack<std::vector<RandomSequence>*> random_recorders;  ///< Null hides the ones further out.
  GuardStack<RandomReplay::Streams*> random_replays;

  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() const {
    return dispatch.mutex ? std::unique_lock(*dispatch.mutex) : std::unique_lock<std::recursive_mutex>();
  }
};

/// This thread's.
ContextState& context();

}  // namespace detail

/// Everything that steers an op: the tape, the autocast policy, the layer, the observers, TF32 and the random
/// streams. Each thread has its own, which starts empty and which the guards change.
///
///     const Context context = Context::current();
///     auto branch = std::async([&] { const ContextGuard entered(context); return net(x); });
///
/// A context keeps no guard alive: one that has ended no longer applies, and none may end while another
/// thread is inside it. Threads that share a tape or an observer run their ops one at a time. Their order
/// decides their random draws and the order of their gradients' sums, so such a run repeats only if that
/// order does.
class Context {
 public:
  static Context current();

 private:
  friend class ContextGuard;

  detail::ContextState state_;
};

/// Replaces this thread's context for the guard's lifetime. It must end on this thread.
class ContextGuard {
 public:
  explicit ContextGuard(const Context& context);
  ~ContextGuard();
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;

 private:
  detail::ContextState outer_;
};

}  // namespace mantissa
