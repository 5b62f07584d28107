#pragma once

#include "mantissa/autograd/op.h"

namespace mantissa {

/// Decides the dtype in which each op runs. amp::Autocast is the implementation that users meet.
class CastPolicy {
 public:
  virtual ~CastPolicy() = default;

  /// The floating dtype for the operands of `op`, whose own dtypes promote to `widest`. It is never asked
  /// about an exact op or one that runs on integers.
  virtual DType choose(const OpDef& op, Inputs inputs, DType widest) const = 0;

  /// Whether the f32 products inside `op` round their operands to TF32, in both passes.
  virtual bool allows_tf32(const OpDef& /*op*/) const { return false; }

  /// How a recipe rounds this call. It is asked when choose() is.
  virtual RoundingPlan plan_rounding(const OpDef& /*op*/, Device /*device*/, bool /*is_recorded*/) const {
    return {};
  }
};

/// Puts a policy in force on this thread for the guard's lifetime. With null, operands simply promote.
class CastPolicyGuard {
 public:
  explicit CastPolicyGuard(const CastPolicy* policy);
  ~CastPolicyGuard();
  CastPolicyGuard(const CastPolicyGuard&) = delete;
  CastPolicyGuard& operator=(const CastPolicyGuard&) = delete;

  /// The policy in force on this thread, or null.
  static const CastPolicy* current();

 private:
  const CastPolicy* outer_;
};

}  // namespace mantissa
