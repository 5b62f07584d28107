#include "mantissa/amp/plan.h"

#include "mantissa/autograd/observer.h"
#include "mantissa/autograd/tape.h"

namespace mantissa::amp {
namespace {

struct PlanObserver final : Observer {
  void after_forward(const OpEvent& event) override {
    PlannedOp& op = plan.emplace_back();
    op.layer = event.scope != nullptr ? event.scope->path() : "";
    op.op = event.op.name();
    for (const Tensor& input : event.inputs) {
      if (input.defined()) op.input_dtypes.push_back(input.dtype());
    }
    op.output_dtype = event.output.dtype();
    op.output_shape = event.output.shape();
    op.kernel = event.kernel.name;
    op.tf32 = event.kernel.tf32 && op.output_dtype == DType::f32;
    op.is_product = event.op.uses_rounder();
    if (event.rounding != nullptr) {
      op.rounding = *event.rounding;
      op.emulated = !is_8_bit(event.kernel.operands);
    } else if (op.tf32) {
      op.emulated = !has_native_tf32(event.output.device());
    } else {
      op.emulated = !op.kernel.empty() && event.kernel.operands != op.output_dtype;
    }
  }

  std::vector<PlannedOp> plan;
};

}  // namespace

std::vector<PlannedOp> trace_plan(const std::function<void()>& forward) {
  PlanObserver observer;
  const ObserverGuard observing(observer);
  const NoGrad no_grad;
  forward();
  return observer.plan;
}

}  // namespace mantissa::amp
