#include "mantissa/autograd/parameter.h"

#include <algorithm>

#include "parameter_state.h"

#include "mantissa/autograd/journal.h"
#include "mantissa/core/error.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa {
namespace {

using ops::Formula;

std::atomic<uint64_t> moments = 0;

Tensor unscaled(const ScaledGradient& gradient) {
  if (!gradient.values.defined() || !gradient.scale.defined()) return gradient.values;
  return ops::map(Formula::div, DType::f32, gradient.values, gradient.scale);
}

void require_floating(std::string_view op, DType dtype) {
  if (!is_floating(dtype)) throw Error(op, ": a parameter needs a floating dtype, but got ", dtype);
}

void require_shape(std::string_view op, const Tensor& parameter, const Tensor& given) {
  if (given.shape() != parameter.shape()) {
    throw Error(op, ": the parameter has the shape ", parameter.shape(), ", but got ", given.shape());
  }
}

}  // namespace

uint64_t next_moment() { return ++moments; }

uint64_t detail::latest_moment() { return moments; }

Tensor detail::ParameterState::working_copy(const Tensor& master, DType dtype) {
  const std::lock_guard lock(mutex);
  WorkingCopy& copy = copy_in(dtype);
  if (!copy.values.defined() || copy.master_version != master.version()) {
    copy = {ops::map(Formula::identity, dtype, master), master.version()};
  }
  last_copied = dtype;
  return copy.values;
}

std::function<void()> detail::gradient_restorer(const std::shared_ptr<ParameterState>& parameter) {
  const std::lock_guard lock(parameter->mutex);
  return [parameter, grad = parameter->grad, passes = parameter->passes, moment = parameter->grad_moment,
          is_applied = parameter->grad_is_applied] {
    const std::lock_guard relock(parameter->mutex);
    parameter->grad = grad;
    parameter->passes = passes;
    parameter->grad_moment = moment;
    parameter->grad_is_applied = is_applied;
  };
}

std::shared_ptr<Journal> detail::ParameterState::open_pass() {
  const std::lock_guard lock(mutex);
  return !passes.empty() && passes.back()->stepped_by().empty() ? passes.back() : nullptr;
}

bool detail::ParameterState::has_pending_grad() {
  const std::lock_guard lock(mutex);
  return grad.values.defined() && !grad_is_applied;
}

void detail::ParameterState::accumulate(ScaledGradient addend, const std::shared_ptr<Journal>& pass) {
  const std::lock_guard lock(mutex);
  if (!requires_grad) return;
  // The list must not grow while no step comes, so one pass stands for all that the same optimisers stepped
  // on.
  const auto repeats_last = [&](const std::shared_ptr<Journal>& earlier) {
    return earlier != passes.back() && !earlier->stepped_by().empty() &&
           earlier->stepped_by() == passes.back()->stepped_by();
  };
  if (holders == 0) passes.clear();
  if (std::ranges::any_of(passes, repeats_last)) passes.pop_back();
  if (passes.empty() || passes.back() != pass) passes.push_back(pass);
  grad_moment = latest_moment();
  if (!grad.values.defined() || grad_is_applied) {
    grad = std::move(addend);
  } else if (grad.scale.is(addend.scale)) {
    grad.values = ops::map(Formula::add, DType::f32, grad.values, addend.values);
  } else {
    grad = {ops::map(Formula::add, DType::f32, unscaled(grad), unscaled(addend))};
  }
  grad_is_applied = false;
}

Parameter::Parameter(const Tensor& values) : Tensor(ops::clone(values)) {
  require_floating("Parameter", dtype());
  state().lineage.parameter = std::make_shared<detail::ParameterState>();
  state().lineage.origin = detail::Origin::weights;
}

detail::ParameterState& Parameter::own_state() const {
  if (!is_parameter(*this)) throw Error("this Parameter was overwritten by a plain tensor; use assign()");
  return *state().lineage.parameter;
}

bool Parameter::requires_grad() const { return own_state().requires_grad; }

void Parameter::set_requires_grad(bool required) {
  if (own_state().requires_grad.exchange(required) != required)
    (required ? own_state().trainable_since : own_state().frozen_since) = next_moment();
  if (!required) zero_grad();
}

Tensor Parameter::grad() const {
  const std::lock_guard lock(own_state().mutex);
  if (!own_state().grad.values.defined()) return {};
  Tensor gradient = unscaled(own_state().grad).detach();
  if (own_state().grad_moment > 0)
    gradient.state().lineage = {.gap = detail::Gap::gradient, .gap_moment = own_state().grad_moment};
  return gradient;
}

Tensor scaled_gradient_of(const Tensor& parameter) {
  const std::shared_ptr<detail::ParameterState>& state = parameter.state().lineage.parameter;
  if (!state) return {};
  const std::lock_guard lock(state->mutex);
  return state->grad.values;
}

void Parameter::set_grad(const Tensor& gradient) {
  require_shape("set_grad", *this, gradient);
  Tensor values = empty_like(*this, DType::f32);
  ops::copy(gradient, values);
  adopt_grad({std::move(values)});
}

void Parameter::adopt_grad(ScaledGradient gradient) {
  require_shape("adopt_grad", *this, gradient.values);
  const std::lock_guard lock(own_state().mutex);
  own_state().grad = std::move(gradient);
  own_state().grad_moment = 0;
  // Whoever sets a gradient means it, but the step must still end the passes that led to it.
  std::erase_if(own_state().passes,
                [](const std::shared_ptr<Journal>& pass) { return !pass->stepped_by().empty(); });
  own_state().grad_is_applied = false;
}

void Parameter::zero_grad() {
  const std::lock_guard lock(own_state().mutex);
  own_state().grad = {};
  own_state().passes.clear();
}

void Parameter::assign(const Tensor& values) {
  require_shape("assign", *this, values);
  ops::copy(values, *this);
}

void Parameter::set_dtype(DType dtype) {
  require_floating("set_dtype", dtype);
  own_state().is_stored_for_policy = false;
  if (dtype != this->dtype()) replace_storage(ops::cast(*this, dtype));
}

void Parameter::set_device(Device device) {
  if (device == this->device()) return;
  replace_storage(detach_to(device));
  zero_grad();
}

void Parameter::replace_storage(const Tensor& values) {
  const std::lock_guard lock(own_state().mutex);
  // A tape that saved this handle must see a write, although the storage is new.
  values.state().storage->version = version() + 1;
  values.state().lineage = state().lineage;
  state() = values.state();
  own_state().copies = {};
}

std::weak_ptr<const void> Parameter::owner() const { return own_state().owner; }

void Parameter::set_owner(std::weak_ptr<const void> module) { own_state().owner = std::move(module); }

std::shared_ptr<void> Parameter::hold() const {
  ++own_state().holders;
  return {nullptr, [held = state().lineage.parameter](void*) { --held->holders; }};
}

bool Parameter::is_held() const { return own_state().holders > 0; }

void Parameter::mark_stored_for_policy() { own_state().is_stored_for_policy = true; }

bool Parameter::is_stored_for_policy() const { return own_state().is_stored_for_policy; }

ScaledGradient Parameter::pending_grad() const {
  const std::lock_guard lock(own_state().mutex);
  return own_state().grad_is_applied ? ScaledGradient{} : own_state().grad;
}

std::vector<std::shared_ptr<Journal>> Parameter::grad_passes() const {
  const std::lock_guard lock(own_state().mutex);
  return own_state().passes;
}

void Parameter::mark_grad_applied() {
  const std::lock_guard lock(own_state().mutex);
  own_state().grad_is_applied = true;
  own_state().passes.clear();
}

Tensor Parameter::working_copy(DType dtype) const {
  if (!is_16_bit(dtype)) throw Error("working_copy: needs f16 or bf16, but got ", dtype);
  return own_state().working_copy(*this, dtype);
}

Tensor Parameter::current_working_copy() const {
  const std::lock_guard lock(own_state().mutex);
  const auto& copy = own_state().copy_in(own_state().last_copied);
  return copy.master_version == version() ? copy.values : Tensor();
}

void Parameter::mark_refreshed(const Tensor& copy) {
  const std::lock_guard lock(own_state().mutex);
  auto& cached = own_state().copy_in(copy.dtype());
  if (cached.values.is(copy)) cached.master_version = version();
}

}  // namespace mantissa
