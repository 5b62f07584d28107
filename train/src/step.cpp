#include "mantissa/train/step.h"

#include <cmath>
#include <unordered_set>

#include "mantissa/core/error.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/train/optimizer.h"

namespace mantissa::train {

using ops::Formula;

/// The end of one step. The constructor gathers and checks; only commit() changes anything.
class Transaction {
 public:
  /// `scale` is what the gradients are expected to carry, and is undefined if no scaler took part.
  Transaction(const std::vector<Optimizer*>& optimizers, Tensor scale)
      : optimizers_(optimizers), scale_(std::move(scale)) {
    if (optimizers.size() > 1) refuse_shared_parameters();
    for (const Optimizer* optimizer : optimizers) {
      for (const Optimizer::Group& group : optimizer->groups_) gather(group, optimizer->device());
    }
    if (gradients_.empty())
      throw Error("step: no parameter has a new gradient; each step needs a backward pass before it");
  }

  StepResult commit(amp::LossScaler& scaler, const StepOptions& options) {
    options.check();
    scaler.check_progress_so_far();
    const Tensor scale = scale_.defined() ? scale_ : ops::real_scalar(1, gradients_.front().device());
    const Tensor norm = ops::gradient_norm(gradients_, scale, scaler.pending().loss);
    auto work = work_.begin();
    for (Optimizer* optimizer : optimizers_) {
      ops::StepSignals signals{.gradient_norm = norm,
                               .loss_scale = scale,
                               .max_norm = static_cast<float>(options.max_grad_norm),
                               .rounds_stochastically = options.stochastic_rounding};
      const std::vector<Optimizer::Group>& groups = optimizer->groups_;
      for (size_t i = 0; i < groups.size(); ++i) {
        const Tensor& factors = groups[i].rate_factors;
        if (i == 0 || !factors.is(groups[i - 1].rate_factors)) {
          // Only the last schedule's reading moves the position that they share.
          Tensor position =
              factors.is(groups.back().rate_factors) ? optimizer->updates_ : ops::clone(optimizer->updates_);
          signals.rate_factor = ops::advance_schedule(factors, position, norm);
        }
        update(groups[i], *work++, signals);
      }
    }
    StepResult result(scaler.pending().loss, scale, norm);
    scaler.update(norm);
    return result;
  }

 private:
  /// Those of a group's parameters that have a gradient.
  struct GroupWork {
    std::vector<Parameter> parameters;
    std::vector<ops::UpdateTarget> targets;
  };

  void refuse_shared_parameters() const {
    std::unordered_set<const void*> seen;
    for (const Optimizer* optimizer : optimizers_) {
      for (const Optimizer::Group& group : optimizer->groups_) {
        for (const Optimizer::Slot& slot : group.slots) {
          if (!seen.insert(&slot.parameter.state()).second) {
            throw Error("step: two of the optimisers hold the same parameter, of shape ",
                        slot.parameter.shape());
          }
        }
      }
    }
  }

  void gather(const Optimizer::Group& group, Device device) {
    GroupWork& work = work_.emplace_back();
    work.parameters.reserve(group.slots.size());
    work.targets.reserve(group.slots.size());
    for (const Optimizer::Slot& slot : group.slots) {
      if (slot.parameter.device() != device) {
        throw Error("step: a parameter is on the device ", slot.parameter.device(), ", but its optimiser on ",
                    device, "; move the whole model before making its optimiser");
      }
      const ScaledGradient gradient = slot.parameter.unspent_grad();
      if (!gradient.values.defined()) continue;
      gradients_.push_back(gradient.scale.is(scale_) ? gradient.values : rescaled(slot.parameter));
      work.parameters.push_back(slot.parameter);
      work.targets.push_back({slot.parameter, gradients_.back(), slot.first_moment, slot.second_moment,
                              slot.update_count, slot.parameter.current_working_copy()});
    }
  }

  /// For a gradient that was set by hand, or that another backward pass left.
  Tensor rescaled(const Parameter& parameter) const {
    if (!scale_.defined())
      throw Error("step: the gradients come from a LossScaler, which must see the step; call step(scaler)");
    return ops::map(Formula::mul, DType::f32, parameter.grad(), scale_);
  }

  static void update(const Optimizer::Group& group, GroupWork& work, const ops::StepSignals& signals) {
    if (group.orthogonalization) {
      ops::update_orthogonally(group.rule, *group.orthogonalization, work.targets, signals);
    } else {
      ops::update_parameters(group.rule, work.targets, signals);
    }
    for (size_t i = 0; i < work.parameters.size(); ++i) {
      work.parameters[i].mark_grad_spent();
      if (work.targets[i].working_copy.defined())
        work.parameters[i].mark_refreshed(work.targets[i].working_copy);
    }
  }

  std::vector<Optimizer*> optimizers_;
  Tensor scale_;
  std::vector<Tensor> gradients_;
  std::vector<GroupWork> work_;
};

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
