#include "mantissa/autograd/observer.h"

#include "guards.h"

namespace mantissa {

ObserverGuard::ObserverGuard(Observer& observer) : guard_(detail::context().dispatch.observers, &observer) {}

Unobserved::Unobserved() : guard_(detail::context().dispatch.observers, nullptr) {}

}  // namespace mantissa
