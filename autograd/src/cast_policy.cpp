#include "mantissa/autograd/cast_policy.h"

#include "guards.h"

#include "mantissa/autograd/parameter.h"

namespace mantissa {

std::optional<DType> activation_dtype(const OpDef& op, Inputs inputs) {
  std::optional<DType> widest;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (op.is_operand(i) && input.defined() && is_floating(input.dtype()) && !shows_parameter(input) &&
        !input.state().lineage.is_literal)
      widest = promote(widest.value_or(input.dtype()), input.dtype());
  }
  return widest;
}

DType dtype_in_narrow_model(const OpDef& op, Inputs inputs, DType narrow) {
  if (op.precision() == PrecisionClass::lower) return narrow;
  if (const std::optional<DType> given = activation_dtype(op, inputs))
    return is_8_bit(*given) ? narrow : *given;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (op.is_operand(i) && inputs[i].defined() && shows_parameter(inputs[i])) return narrow;
  }
  return DType::f32;
}

CastPolicyGuard::CastPolicyGuard(const CastPolicy* policy)
    : guard_(detail::context().dispatch.policies, policy) {}

const CastPolicy* CastPolicyGuard::current() {
  return detail::context().dispatch.policies.innermost_or(nullptr);
}

}  // namespace mantissa
