#include "mantissa/train/tuning.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "step/replay.h"

#include "mantissa/amp/plan.h"
#include "mantissa/autograd/tape.h"
#include "mantissa/core/random.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/update.h"

namespace mantissa::train {
namespace {

using Choice = std::vector<bool>;

double squared_norm(const Tensor& values) {
  const double norm = ops::gradient_norm({&values, 1}, ops::real_scalar(1, values.device()), {}).item();
  return norm * norm;
}

/// Measures policies against the fp32 gradients of the same batches.
class GradientGauge {
 public:
  GradientGauge(nn::ModuleBase& model, const std::function<Tensor(int64_t)>& loss, int64_t batches)
      : model_(model), loss_(loss), parameters_(model.parameters()), references_(batches) {
    for (int64_t batch = 0; batch < batches; ++batch) {
      replay(model, [&] {
        run_reference([&] { return loss(batch); });
        for (const Parameter& parameter : parameters_) {
          references_[batch].push_back(parameter.grad());
          if (parameter.grad().defined()) signal_ += squared_norm(parameter.grad());
        }
      });
    }
    if (!(signal_ > 0 && std::isfinite(signal_)))
      throw InputError("cannot tune: even in fp32 the gradients are ",
                       signal_ == 0 ? "all zero" : "not finite");
  }

  double error_under(const amp::Policy& policy, std::optional<double> fixed_scale) const {
    const amp::ResolvedPolicy resolved(policy, model_);
    double noise = 0;
    for (size_t batch = 0; batch < references_.size() && std::isfinite(noise); ++batch) {
      // As a dynamic scaler would, it takes the highest scale that does not overflow.
      const double highest = fixed_scale.value_or(policy.needs_loss_scaling() ? 0x1p16 : 1);
      double batch_noise = HUGE_VAL;
      for (int shift = 0;
           !std::isfinite(batch_noise) && std::ldexp(highest, -shift) >= fixed_scale.value_or(1); shift += 4)
        replay(model_, [&] { batch_noise = noise_of(resolved, batch, std::ldexp(highest, -shift)); });
      noise += batch_noise;
    }
    return std::isfinite(noise) ? std::sqrt(noise / signal_) : HUGE_VAL;
  }

 private:
  double noise_of(const amp::ResolvedPolicy& policy, size_t batch, double loss_scale) const {
    Tape tape;
    const amp::Autocast autocast(policy);
    const Tensor loss = loss_(static_cast<int64_t>(batch));
    if (!std::isfinite(loss.item())) return HUGE_VAL;
    const Tensor scale = ops::real_scalar(loss_scale, loss.device());
    tape.backward_scaled(loss, ops::reshape(scale, loss.shape()), scale);
    double noise = 0;
    for (size_t i = 0; i < parameters_.size(); ++i) {
      const Tensor& reference = references_[batch][i];
      if (const Tensor gradient = parameters_[i].grad(); reference.defined())
        noise += squared_norm(
            gradient.defined() ? ops::map(ops::Formula::sub, DType::f32, gradient, reference) : reference);
    }
    return noise;
  }

  nn::ModuleBase& model_;
  const std::function<Tensor(int64_t)>& loss_;
  std::vector<Parameter> parameters_;
  std::vector<std::vector<Tensor>> references_;
  double signal_ = 0;
};

/// The layers whose products the policy narrows, parents before their children.
std::vector<TunedLayer> narrowed_layers(nn::ModuleBase& model, const amp::Policy& policy,
                                        const std::function<Tensor()>& loss) {
  struct Counter final : Observer {
    void after_forward(const OpEvent& event) override {
      const amp::PlannedOp op = amp::describe(event);
      total += op.multiplications;
      if (op.multiplications > 0 && event.scope != nullptr &&
          (has_recipe ? op.rounding.has_value() : op.tf32 || op.input_dtypes[0] != DType::f32))
        by_layer[op.layer] += op.multiplications;
    }
    bool has_recipe = false;
    std::map<std::string, double> by_layer;
    double total = 0;
  } counter;
  counter.has_recipe = policy.recipe() != nullptr;
  const amp::ResolvedPolicy resolved(policy, model);
  replay(model, [&] {
    const ObserverGuard counting(counter);
    const amp::Autocast autocast(resolved);
    const Tape tape;  // The loss may call grad().
    loss();
  });
  std::vector<TunedLayer> layers;
  for (const auto& [layer, multiplications] : counter.by_layer)
    layers.push_back({layer, multiplications / counter.total});
  if (layers.empty())
    throw InputError("there is nothing to tune, as the precision ", policy.precision(),
                     " narrows no layer's products");
  return layers;
}

/// The choice with the most arithmetic whose costs sum to at most `room`: a knapsack, with costs rounded up.
Choice best_within(const std::vector<TunedLayer>& layers, const std::vector<double>& costs, double room) {
  constexpr int slots = 4000;
  std::vector<std::pair<double, Choice>> best(slots + 1, {0, Choice(layers.size())});
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!(costs[i] < room)) continue;
    const auto taken = static_cast<int>(std::ceil(costs[i] / room * slots));
    for (int slot = slots; slot >= taken; --slot) {
      const double arithmetic = best[slot - taken].first + layers[i].arithmetic;
      if (arithmetic <= best[slot].first) continue;
      best[slot] = {arithmetic, best[slot - taken].second};
      best[slot].second[i] = true;
    }
  }
  return best.back().second;
}

class Tuner {
 public:
  Tuner(nn::ModuleBase& model, const amp::Policy& policy, const std::function<Tensor(int64_t)>& loss,
        const TuningOptions& options)
      : policy_(policy),
        options_(options),
        layers_(narrowed_layers(model, with_masters(policy), [&] { return loss(0); })),
        gauge_(model, loss, options.batches) {}

  Tuning run() {
    const Choice none(layers_.size(), false), all(layers_.size(), true);
    for (size_t i = 0; i < layers_.size(); ++i) layers_[i].error = error_of(with_layer(none, i));
    const Choice chosen = error_of(all) <= options_.budget ? all : choose();
    Tuning tuning{policy_for(chosen), layers_, 0, error_of(chosen), error_of(none), error_of(all)};
    for (size_t i = 0; i < layers_.size(); ++i) {
      tuning.layers[i].is_narrow = chosen[i];
      if (chosen[i]) tuning.narrow_arithmetic += layers_[i].arithmetic;
    }
    std::ranges::stable_sort(tuning.layers, std::greater(), &TunedLayer::error);
    return tuning;
  }

 private:
  /// O2 gives O3's gradients without converting the model.
  static amp::Policy with_masters(const amp::Policy& policy) {
    return policy.level() == amp::OptLevel::O3 ? policy.with_level(amp::OptLevel::O2) : policy;
  }

  static Choice with_layer(Choice choice, size_t layer) {
    choice[layer] = true;
    return choice;
  }

  amp::Policy policy_for(const Choice& narrow) const {
    amp::Policy policy = policy_;
    std::vector<std::string> exempt;
    for (size_t i = 0; i < layers_.size(); ++i) {
      const std::string& path = layers_[i].layer;
      const auto covers = [&](const std::string& outer) {
        return outer.empty() || path.starts_with(outer + ".");
      };
      if (!narrow[i]) {
        policy = policy.exempt(amp::layer_pattern(path));
        exempt.push_back(path);
      } else if (std::ranges::any_of(exempt, covers)) {
        policy = policy.lower(amp::layer_pattern(path));
      }
    }
    return policy;
  }

  double error_of(const Choice& narrow) {
    if (const auto known = errors_.find(narrow); known != errors_.end()) return known->second;
    if (options_.on_progress)
      options_.on_progress(std::ssize(errors_), std::max(2 * std::ssize(layers_), std::ssize(errors_) + 1));
    return errors_[narrow] = gauge_.error_under(with_masters(policy_for(narrow)), options_.loss_scale);
  }

  /// Independent errors add as squares. They are not quite independent, so every choice is measured.
  Choice choose() {
    Choice chosen(layers_.size(), false);
    const double floor = error_of(chosen);
    std::vector<double> costs;
    for (const TunedLayer& layer : layers_)
      costs.push_back(std::max(0.0, layer.error * layer.error - floor * floor));
    double room = options_.budget * options_.budget - floor * floor;
    for (int round = 0; round < 20; ++round, room *= 0.8) {
      const Choice candidate = best_within(layers_, costs, room);
      if (error_of(candidate) > options_.budget) continue;
      chosen = candidate;
      break;
    }

    std::vector<size_t> largest_first(layers_.size());
    std::iota(largest_first.begin(), largest_first.end(), 0);
    std::ranges::stable_sort(largest_first, std::greater(), [&](size_t i) { return layers_[i].arithmetic; });
    for (const size_t i : largest_first) {
      if (layers_[i].error <= options_.budget && error_of(with_layer(chosen, i)) <= options_.budget)
        chosen[i] = true;
    }
    return chosen;
  }

  const amp::Policy& policy_;
  const TuningOptions& options_;
  std::vector<TunedLayer> layers_;
  GradientGauge gauge_;
  std::map<Choice, double> errors_;
};

}  // namespace

Tuning tune(nn::ModuleBase& model, const amp::Policy& policy, const std::function<Tensor(int64_t)>& loss,
            const TuningOptions& options) {
  if (!(options.budget > 0 && std::isfinite(options.budget)) || options.batches < 1)
    throw InputError("tuning needs a positive budget and at least one batch, but got ", options.budget,
                     " and ", options.batches);
  return Tuner(model, policy, loss, options).run();
}

}  // namespace mantissa::train
