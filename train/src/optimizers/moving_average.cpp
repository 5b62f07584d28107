#include "mantissa/train/moving_average.h"

#include <unordered_set>

#include "optimizers/setting_checks.h"

#include "mantissa/ops/elementwise.h"

namespace mantissa::train {
namespace {

/// A tied tensor appears under its first name only.
TensorMap distinct_tensors(const nn::ModuleBase& model) {
  TensorMap tensors;
  std::unordered_set<const void*> seen;
  for (const auto& [name, tensor] : model.state_dict()) {
    if (seen.insert(&tensor.state()).second) tensors.emplace_hint(tensors.end(), name, tensor);
  }
  return tensors;
}

}  // namespace

MovingAverage::MovingAverage(nn::ModuleBase& model, const Optimizer& optimizer,
                             const MovingAverageOptions& options)
    : model_(model),
      decay_(options.decay),
      optimizer_updates_(optimizer.update_counter()),
      seen_updates_(ops::clone(optimizer_updates_)),
      n_averaged_(ops::integer_scalar(0, optimizer.device())) {
  check_below_one("a moving average's decay", decay_);
  model.require_listed_layers();
  for (const auto& [name, tensor] : distinct_tensors(model)) {
    if (tensor.device() != optimizer.device()) {
      throw Error("MovingAverage: ", name, " is on the device ", tensor.device(), ", but the optimiser on ",
                  optimizer.device(), "; move the whole model first");
    }
    averages_[name] =
        ops::map(ops::Formula::identity, is_floating(tensor.dtype()) ? DType::f32 : tensor.dtype(), tensor);
  }
}

void MovingAverage::for_each(
    const std::function<void(const std::string&, const Tensor&, const Tensor&)>& visit) const {
  // Looked up each time, as a forward pass may replace a buffer.
  const TensorMap tensors = distinct_tensors(model_);
  const auto fits = [](const auto& current, const auto& average) {
    return current.first == average.first && current.second.shape() == average.second.shape();
  };
  if (!std::ranges::equal(tensors, averages_, fits))
    throw Error("MovingAverage: the model's parameters or buffers are no longer those that it was made for");
  for (const auto& [name, tensor] : tensors) visit(name, tensor, averages_.at(name));
}

void MovingAverage::update() {
  using ops::Formula;
  if (*is_applied_)
    throw Error(
        "MovingAverage: update() while the model has the averaged values; end the guard from apply() first");
  const Tensor counted = ops::map(Formula::ne, DType::boolean, optimizer_updates_, seen_updates_);
  const Tensor is_first = ops::map(Formula::logical_and, DType::boolean, counted,
                                   ops::map(Formula::logical_not, DType::boolean, n_averaged_));
  const Tensor share = ops::map(Formula::mul, DType::f32, counted, ops::number(1 - decay_));
  for_each([&](const std::string&, const Tensor& current, const Tensor& average) {
    if (average.dtype() != DType::f32)
      return ops::map_into(Formula::where, average, counted, current, average);
    ops::map_into(Formula::where, average, is_first, current, average);
    // Adding the difference keeps a frozen weight exact, and an infinity in a mask as it is.
    const Tensor change = ops::map(Formula::sub, DType::f32, current, average);
    ops::map_into(Formula::mul, change, change, share);
    ops::map_into(Formula::add_if_finite, average, average, change, change);
  });
  ops::map_into(Formula::add, n_averaged_, n_averaged_, counted);
  ops::copy(optimizer_updates_, seen_updates_);
}

Tensor MovingAverage::values_of(const Tensor& current, const Tensor& average) const {
  Tensor values = Tensor::empty_like(average, average.dtype());
  ops::map_into(ops::Formula::where, values, ops::cast(n_averaged_, DType::boolean), average, current);
  return values;
}

TensorMap MovingAverage::state_dict() const {
  TensorMap values;
  for_each([&](const std::string& name, const Tensor& current, const Tensor& average) {
    values[name] = values_of(current, average);
  });
  return values;
}

TensorMap MovingAverage::state() const {
  TensorMap state{{"n_averaged", n_averaged_}, {"seen_updates", seen_updates_}};
  add_prefixed(state, "module", averages_);
  return state;
}

MovingAverage::Guard::Guard(MovingAverage& average) : is_applied_(average.is_applied_) {
  if (*is_applied_) throw Error("MovingAverage: the model already has the averaged values");
  // All that can fail comes before the first write.
  const TensorMap averaged = average.state_dict(), own = average.model_.state_dict();
  for (const auto& entry : averaged)
    own_values_.emplace_back(own.at(entry.first), ops::clone(own.at(entry.first)));
  for (const auto& [name, values] : averaged) ops::copy(values, own.at(name));
  *is_applied_ = true;
}

MovingAverage::Guard::~Guard() {
  for (const auto& [tensor, values] : own_values_) ops::copy(values, tensor);
  *is_applied_ = false;
}

}  // namespace mantissa::train
