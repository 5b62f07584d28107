#pragma once

#include <functional>
#include <optional>

#include "mantissa/amp/autocast.h"
#include "mantissa/train/optimizer.h"

namespace mantissa::train {

struct TrainerOptions {
  /// By default dynamic where the policy needs scaling, and otherwise none.
  std::optional<amp::LossScaling> loss_scaling;
  double max_grad_norm = StepOptions().max_grad_norm;
  /// On a GPU, takes each step through run_as_graph().
  bool graph = true;
};

/// Takes training steps under a policy. A step is one transaction: the weights, the optimiser, its schedule
/// and the model's buffers all change, or, if the step overflows or throws, none does.
class Trainer {
 public:
  /// The model and the optimiser must outlive the trainer. At O3, or under a recipe with 16-bit masters, this
  /// converts the model's parameters.
  Trainer(nn::ModuleBase& model, Optimizer& optimizer, const amp::Policy& policy = amp::Policy::fp32(),
          const TrainerOptions& options = {});

  /// Runs `loss` under autocast and a tape, and then backward and the optimiser.
  StepResult step(const std::function<Tensor()>& loss);
  /// One step from several micro-batches, whose losses `loss(i)` are averaged in proportion to `sizes`. If
  /// each loss is a mean over sizes[i] samples or tokens, the step is that of one large batch.
  StepResult step(const std::vector<int64_t>& sizes, const std::function<Tensor(size_t micro_batch)>& loss);

  /// The trainer's policy as a guard, for evaluating in the same precision.
  [[nodiscard]] amp::Autocast autocast() const { return amp::Autocast(policy_); }

  const amp::Policy& policy() const { return policy_.policy(); }
  const amp::LossScaler& scaler() const { return scaler_; }
  const StepOptions& step_options() const { return step_options_; }
  /// Null without a recipe.
  amp::RoundingState* rounding_state() const { return policy_.rounding_state(); }
  nn::ModuleBase& model() const { return model_; }
  Optimizer& optimizer() const { return optimizer_; }

  /// Every tensor that later steps depend on, under "model.", "optimizer.", "scaler." and "rounding.", to
  /// save or to load into.
  TensorMap state() const;

 private:
  void accumulate(const std::function<Tensor()>& loss, double weight);
  StepResult transact(const std::function<void()>& accumulate_all);

  nn::ModuleBase& model_;
  Optimizer& optimizer_;
  amp::ResolvedPolicy policy_;
  amp::LossScaler scaler_;
  StepOptions step_options_;
  std::vector<Parameter> parameters_;
  bool has_buffers_;
  bool uses_graph_;
};

}  // namespace mantissa::train
