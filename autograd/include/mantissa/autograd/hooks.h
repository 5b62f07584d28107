#pragma once

#include <functional>
#include <unordered_set>

#include "mantissa/autograd/observer.h"

namespace mantissa {

/// For its lifetime, calls `hook` for each op on this thread that a layer, or a layer inside it, has run.
template <class Event>
class Hook final : Observer {
 public:
  using Function = std::function<void(const Event&)>;

  /// Any module converts to its Scope.
  Hook(const Scope& layer, Function hook) : hook_(std::make_shared<Function>(std::move(hook))) {
    watch(layer);
  }

 private:
  void watch(const Scope& layer) {
    layers_.insert(layer.id());
    for (const Scope* child : layer.children()) watch(*child);
  }

  void tell(const auto& event) const {
    if constexpr (std::is_same_v<decltype(event), const Event&>) {
      // The copy lets a hook end itself.
      if (event.scope != nullptr && layers_.contains(event.scope->id())) (*std::shared_ptr(hook_))(event);
    }
  }

  bool needs_padded_gradients(const Scope* scope) const override {
    return std::is_same_v<Event, BackwardEvent> && scope != nullptr && layers_.contains(scope->id());
  }
  void after_forward(const OpEvent& event) override { tell(event); }
  void after_backward(const BackwardEvent& event) override { tell(event); }

  std::unordered_set<uint64_t> layers_;
  std::shared_ptr<Function> hook_;
  ObserverGuard guard_{*this};
};

using ForwardHook = Hook<OpEvent>;
using BackwardHook = Hook<BackwardEvent>;

}  // namespace mantissa
