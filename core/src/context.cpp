#include "mantissa/core/context.h"

#include <utility>

namespace mantissa {

detail::ContextState& detail::context() {
  thread_local ContextState state;
  return state;
}

Context Context::current() {
  detail::ContextState& own = detail::context();
  if (!own.dispatch.mutex) own.dispatch.mutex = std::make_shared<std::recursive_mutex>();
  Context captured;
  captured.state_ = own;
  return captured;
}

ContextGuard::ContextGuard(const Context& context)
    : outer_(std::exchange(detail::context(), context.state_)) {}

ContextGuard::~ContextGuard() { detail::context() = std::move(outer_); }

}  // namespace mantissa
