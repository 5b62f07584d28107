#include "mantissa/train/trainer.h"

#include <algorithm>
#include <numeric>

#include "mantissa/ops/elementwise.h"

namespace mantissa::train {
namespace {

amp::LossScaling scaling_for(const amp::Policy& policy, const TrainerOptions& options) {
  return options.loss_scaling.value_or(policy.needs_loss_scaling() ? amp::LossScaling()
                                                                   : amp::LossScaling::none());
}

/// The model's buffers as they were before a step.
class BufferSnapshot {
 public:
  explicit BufferSnapshot(const nn::ModuleBase& model) : model_(model), before_(model.named_buffers()) {
    for (auto& [name, buffer] : before_) buffer = ops::clone(buffer);
  }

  /// Asks the model again, as forward may have replaced a buffer instead of writing into it.
  void restore_unless(const Tensor& keep) const {
    for (const auto& [name, buffer] : model_.named_buffers())
      ops::map_into(ops::Formula::where, buffer, keep, buffer, before_.at(name));
  }

  void restore() const {
    for (const auto& [name, buffer] : model_.named_buffers()) ops::copy(before_.at(name), buffer);
  }

 private:
  const nn::ModuleBase& model_;
  TensorMap before_;
};

void add_prefixed(TensorMap& all, const std::string& prefix, const TensorMap& part) {
  for (const auto& [name, tensor] : part) all[child_path(prefix, name)] = tensor;
}

}  // namespace

Trainer::Trainer(nn::ModuleBase& model, Optimizer& optimizer, const amp::Policy& policy,
                 const TrainerOptions& options)
    : model_(model),
      optimizer_(optimizer),
      policy_(policy, model),
      scaler_(scaling_for(policy, options), optimizer.device()),
      step_options_{options.max_grad_norm, policy.recipe() != nullptr && policy.recipe()->stochastic_master},
      parameters_(model.parameters()),
      has_buffers_(!model.named_buffers().empty()),
      uses_graph_(options.graph) {
  step_options_.check();
  if (policy_.weight_dtype(model))
    model.set_dtype([&](const Scope& layer) { return policy_.weight_dtype(layer).value_or(DType::f32); });
}

StepResult Trainer::step(const std::function<Tensor()>& loss) {
  return transact([&] { accumulate(loss, 1); });
}

StepResult Trainer::step(const std::vector<int64_t>& sizes, const std::function<Tensor(size_t)>& loss) {
  if (sizes.empty() || std::ranges::min(sizes) < 0)
    throw Error("step: needs at least one micro-batch, and no negative size");
  const double total = std::max(1.0, std::accumulate(sizes.begin(), sizes.end(), 0.0));
  return transact([&] {
    for (size_t i = 0; i < sizes.size(); ++i)
      accumulate([&] { return loss(i); }, static_cast<double>(sizes[i]) / total);
  });
}

void Trainer::accumulate(const std::function<Tensor()>& loss, double weight) {
  Tape tape;
  const amp::Autocast autocast(policy_);
  scaler_.backward(tape, loss(), weight);
}

StepResult Trainer::transact(const std::function<void()>& accumulate_all) {
  optimizer_.zero_grad();
  for (Parameter& parameter : parameters_) parameter.zero_grad();
  scaler_.discard_pending();
  StepResult result({}, {}, {});
  const auto attempt = [&] {
    std::optional<BufferSnapshot> buffers;
    if (has_buffers_) buffers.emplace(model_);
    try {
      accumulate_all();
      result = optimizer_.step(scaler_, step_options_);
      if (buffers) buffers->restore_unless(result.counted());
      if (rounding_state() != nullptr) rounding_state()->end_step(result.counted());
    } catch (...) {
      if (buffers) buffers->restore();
      if (rounding_state() != nullptr) rounding_state()->discard_step();
      throw;
    }
  };
  uses_graph_ ? run_as_graph(optimizer_.device(), attempt) : attempt();
  return result;
}

TensorMap Trainer::state() const {
  TensorMap state;
  add_prefixed(state, "model", model_.state_dict());
  add_prefixed(state, "optimizer", optimizer_.state(model_));
  add_prefixed(state, "scaler", scaler_.state());
  if (rounding_state() != nullptr) add_prefixed(state, "rounding", rounding_state()->state());
  return state;
}

}  // namespace mantissa::train
