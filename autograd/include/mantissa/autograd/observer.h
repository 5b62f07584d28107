#pragma once

#include "mantissa/autograd/op.h"
#include "mantissa/core/scope.h"
#include "mantissa/ops/runtime.h"

namespace mantissa {

/// An op that has just run. The references last only for the call.
struct OpEvent {
  const OpDef& op;
  const Scope* scope;  ///< The innermost module, or null.
  Inputs inputs;       ///< As the kernel saw them, after any cast.
  const Tensor& output;
  ops::KernelNote kernel;  ///< Named only for products and convolutions.
};

class Observer {
 public:
  virtual ~Observer() = default;
  /// Functions called from here are not cast, recorded or observed.
  virtual void after_forward(const OpEvent& event) = 0;
};

/// Tells an observer of every op on this thread for the guard's lifetime. Outer observers are still told.
class ObserverGuard {
 public:
  explicit ObserverGuard(Observer& observer);
  ~ObserverGuard();
  ObserverGuard(const ObserverGuard&) = delete;
  ObserverGuard& operator=(const ObserverGuard&) = delete;

  void notify(const OpEvent& event) const;

 private:
  Observer& observer_;
  const ObserverGuard* outer_;
};

}  // namespace mantissa
