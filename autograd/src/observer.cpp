#include "mantissa/autograd/observer.h"

#include "context.h"

namespace mantissa {

ObserverGuard::ObserverGuard(Observer& observer) : guard_(detail::context.observers.guards, &observer) {}

Unobserved::Unobserved() : guard_(detail::context.observers.guards, nullptr) {}

}  // namespace mantissa
