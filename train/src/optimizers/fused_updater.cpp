#include "optimizers/updater.h"

#include "mantissa/core/text.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::train {
namespace {

class FusedUpdater : public Updater {
 public:
  FusedUpdater(const ops::FusedRule& rule, std::optional<ops::Orthogonalization> muon)
      : rule_(rule), muon_(muon) {}

  std::string describe(double momentum, double weight_decay) const override {
    const std::string rule =
        is_adamw() ? concat("adamw with betas ", momentum, " and ", rule_.beta2, ", eps ", rule_.epsilon)
                   : concat(rule_.kind == ops::FusedRule::Kind::sgd ? "sgd" : "nesterov", " with momentum ",
                            momentum);
    return concat(
        rule, ", decay ", weight_decay,
        muon_ ? concat(", orthogonalised in ", muon_->iterations, muon_->renormalizes ? ", renormalised" : "")
              : "");
  }

  std::string momentum_name() const override { return is_adamw() ? "beta1" : "the momentum"; }
  bool squares_gradients() const override { return is_adamw(); }
  bool keeps_state(const Tensor& /*weight*/, double momentum) const override {
    return is_adamw() || momentum != 0;
  }

  TensorMap initial_state(const Tensor& weight, double momentum) const override {
    const auto zero_moment = [&] { return zeros_like(Tensor::empty_like(weight, DType::f32)); };
    if (!is_adamw()) return momentum != 0 ? TensorMap{{"momentum_buffer", zero_moment()}} : TensorMap();
    return {{"exp_avg", zero_moment()},
            {"exp_avg_sq", zero_moment()},
            {"step", ops::integer_scalar(0, weight.device())}};
  }

  std::function<void()> prepare(const GroupUpdate& group) const override {
    return [this, &group] { apply(group); };
  }

 protected:
  void apply(const GroupUpdate& group) const {
    ops::FusedRule rule = rule_;
    rule.rate = group.lr;
    rule.momentum = group.momentum;
    rule.weight_decay = group.weight_decay;
    std::vector<ops::UpdateTarget> targets;
    targets.reserve(group.parameters.size());
    for (const auto& [weight, gradient, working_copy, state] : group.parameters) {
      if (is_adamw()) {
        targets.push_back({weight, gradient, state->at("exp_avg"), state->at("exp_avg_sq"), state->at("step"),
                           working_copy});
      } else {
        targets.push_back({weight,
                           gradient,
                           state->empty() ? Tensor() : state->at("momentum_buffer"),
                           {},
                           {},
                           working_copy});
      }
    }
    if (muon_) return ops::update_orthogonally(rule, *muon_, targets, group.signals);
    ops::update_parameters(rule, targets, group.signals);
  }

 private:
  bool is_adamw() const { return rule_.kind == ops::FusedRule::Kind::adamw; }

  ops::FusedRule rule_;
  std::optional<ops::Orthogonalization> muon_;
};

class FusedAdamUpdater final : public FusedUpdater {
 public:
  FusedAdamUpdater(double beta2, double eps)
      : FusedUpdater({.kind = ops::FusedRule::Kind::adamw, .beta2 = beta2, .epsilon = eps}, {}) {}

  std::string describe(double momentum, double weight_decay) const override {
    return "adam" + FusedUpdater::describe(momentum, weight_decay).substr(std::string_view("adamw").size());
  }

  std::function<void()> prepare(const GroupUpdate& group) const override {
    if (group.weight_decay == 0) return FusedUpdater::prepare(group);
    // The decay joins the true, clipped gradient, which leaves the kernel nothing to unscale or clip.
    GroupUpdate decayed = group;
    ops::StepSignals& signals = decayed.signals;
    const Tensor factor = ops::map(ops::Formula::gradient_factor, DType::f32, signals.loss_scale,
                                   signals.gradient_norm, ops::number(signals.max_norm));
    for (PendingUpdate& pending : decayed.parameters) {
      pending.gradient = ops::map(ops::Formula::mul, DType::f32, pending.gradient, factor);
      ops::map_into(ops::Formula::add, pending.gradient, pending.gradient,
                    ops::map(ops::Formula::mul, DType::f32, pending.weight, ops::number(group.weight_decay)));
    }
    decayed.weight_decay = 0;
    signals.loss_scale = ops::real_scalar(1, factor.device());
    signals.max_norm = ops::math::infinity;
    return [this, decayed] { apply(decayed); };
  }
};

}  // namespace

std::shared_ptr<const Updater> fused_updater(const ops::FusedRule& rule,
                                             std::optional<ops::Orthogonalization> muon) {
  return std::make_shared<FusedUpdater>(rule, muon);
}

std::shared_ptr<const Updater> fused_adam_updater(double beta2, double eps) {
  return std::make_shared<FusedAdamUpdater>(beta2, eps);
}

}  // namespace mantissa::train
