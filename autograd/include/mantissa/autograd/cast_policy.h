#pragma once

#include "mantissa/autograd/op.h"
#include "mantissa/core/guard_stack.h"

namespace mantissa {

class Journal;

/// Decides the dtype in which each op runs. amp::Autocast is the implementation that users meet.
class CastPolicy {
 public:
  virtual ~CastPolicy() = default;

  /// The floating dtype for the operands of `op`, whose own dtypes promote to `widest`. It is never asked
  /// about an exact op or one that runs on integers.
  virtual DType choose(const OpDef& op, Inputs inputs, DType widest) const = 0;

  /// Whether the f32 products inside `op` round their operands to TF32, in both passes.
  virtual bool allows_tf32(const OpDef& /*op*/) const { return false; }

  /// How a recipe rounds this call. It is asked when choose() is. `journal` is null outside a training pass.
  virtual RoundingPlan plan_rounding(const OpDef& /*op*/, Inputs /*inputs*/, Journal* /*journal*/) const {
    return {};
  }
};

/// The dtype that the floating operands promote to, leaving out parameters and C++ numbers. Unset if there
/// are no others.
std::optional<DType> activation_dtype(const OpDef& op, Inputs inputs);

/// What `op` runs in, in a model whose parameters and products are `narrow`. Any other op follows its
/// operands, so what the model has made wide stays wide.
DType dtype_in_narrow_model(const OpDef& op, Inputs inputs, DType narrow);

/// Puts a policy in force on this thread for the guard's lifetime. With null, operands simply promote.
class CastPolicyGuard {
 public:
  explicit CastPolicyGuard(const CastPolicy* policy);

  /// The policy in force on this thread, or null.
  static const CastPolicy* current();

 private:
  GuardStack<const CastPolicy*>::Guard guard_;
};

}  // namespace mantissa
