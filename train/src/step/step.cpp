#include "mantissa/train/step.h"

#include <cmath>

#include "step/transaction.h"

#include "mantissa/core/error.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/train/optimizer.h"

namespace mantissa::train {

using ops::Formula;

void StepOptions::check() const {
  if (!(max_grad_norm > 0))
    throw InputError("the limit on the gradient norm must be positive, but is ", max_grad_norm);
}

StepResult step(const std::vector<Optimizer*>& optimizers, amp::LossScaler& scaler,
                const StepOptions& options) {
  if (!scaler.pending().loss.defined()) {
    throw Error(
        "step: call scaler.backward(tape, loss) before each step; several optimisers share one step as "
        "train::step({&first, &second}, scaler)");
  }
  return Transaction(optimizers, scaler.pending().scale).commit(scaler, options);
}

StepResult Optimizer::step(const StepOptions& options) {
  return Transaction({this}, {}).commit(skip_counter_, options);
}

const Tensor& StepResult::seen_loss() const {
  if (!loss_.defined())
    throw Error("loss: this step was taken without a LossScaler, so it never saw the loss");
  return loss_;
}

void StepResult::add_loss_to(const Tensor& total) const {
  ops::map_into(Formula::add_if_finite, total, total, seen_loss(), grad_norm_);
}

bool StepResult::skipped() const { return !std::isfinite(grad_norm()); }

Tensor StepResult::counted() const { return ops::map(Formula::isfinite, DType::boolean, grad_norm_); }

}  // namespace mantissa::train
