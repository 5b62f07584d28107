#pragma once

#include <functional>
#include <unordered_set>

#include "mantissa/autograd/observer.h"

namespace mantissa {

/// For its lifetime, calls `hook` for each op on this thread that a layer, or a layer inside it, has run.
/// Hooks and other guards must end in the reverse order of their making, as local variables do.
template <class Event>
class Hook final : Observer {
 public:
  /// Any module converts to its Scope.
  Hook(const Scope& layer, std::function<void(const Event&)> hook) : hook_(std::move(hook)) { watch(layer); }

 private:
  void watch(const Scope& layer) {
    layers_.insert(&layer);
    for (const Scope* child : layer.children()) watch(*child);
  }

  void tell(const auto& event) const {
    if constexpr (std::is_same_v<decltype(event), const Event&>) {
      if (layers_.contains(event.scope)) hook_(event);
    }
  }

  void after_forward(const OpEvent& event) override { tell(event); }
  void after_backward(const BackwardEvent& event) override { tell(event); }

  std::unordered_set<const Scope*> layers_;
  std::function<void(const Event&)> hook_;
  ObserverGuard guard_{*this};
};

using ForwardHook = Hook<OpEvent>;
using BackwardHook = Hook<BackwardEvent>;

}  // namespace mantissa
