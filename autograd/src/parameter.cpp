#include "mantissa/autograd/parameter.h"

#include "parameter_state.h"

#include "mantissa/core/error.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa {
namespace {

using ops::Formula;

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

Tensor detail::ParameterState::working_copy(const Tensor& master, DType dtype) {
  const std::lock_guard lock(mutex);
  WorkingCopy& copy = copy_in(dtype);
  if (!copy.values.defined() || copy.master_version != master.version()) {
    copy = {ops::map(Formula::identity, dtype, master), master.version()};
  }
  last_copied = dtype;
  return copy.values;
}

void detail::ParameterState::accumulate(ScaledGradient addend) {
  const std::lock_guard lock(mutex);
  if (!requires_grad) return;
  if (!grad.values.defined() || grad_is_spent) {
    grad = std::move(addend);
  } else if (grad.scale.is(addend.scale)) {
    grad.values = ops::map(Formula::add, DType::f32, grad.values, addend.values);
  } else {
    grad = {ops::map(Formula::add, DType::f32, unscaled(grad), unscaled(addend))};
  }
  grad_is_spent = false;
}

Parameter::Parameter(const Tensor& values) : Tensor(ops::clone(values)) {
  require_floating("Parameter", dtype());
  state().lineage.parameter = std::make_shared<detail::ParameterState>();
}

detail::ParameterState& Parameter::own_state() const {
  if (!is_parameter(*this)) throw Error("this Parameter was overwritten by a plain tensor; use assign()");
  return *state().lineage.parameter;
}

bool Parameter::requires_grad() const { return own_state().requires_grad; }

void Parameter::set_requires_grad(bool required) {
  own_state().requires_grad = required;
  if (!required) zero_grad();
}

Tensor Parameter::grad() const {
  const std::lock_guard lock(own_state().mutex);
  return unscaled(own_state().grad);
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
  own_state().grad_is_spent = false;
}

void Parameter::zero_grad() {
  const std::lock_guard lock(own_state().mutex);
  own_state().grad = {};
}

void Parameter::assign(const Tensor& values) {
  require_shape("assign", *this, values);
  ops::copy(values, *this);
}

void Parameter::set_dtype(DType dtype) {
  require_floating("set_dtype", dtype);
  if (dtype != this->dtype()) replace_storage(ops::cast(*this, dtype));
}

void Parameter::set_device(Device device) {
  if (device == this->device()) return;
  replace_storage(on(device));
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

ScaledGradient Parameter::unspent_grad() const {
  const std::lock_guard lock(own_state().mutex);
  return own_state().grad_is_spent ? ScaledGradient{} : own_state().grad;
}

void Parameter::mark_grad_spent() {
  const std::lock_guard lock(own_state().mutex);
  own_state().grad_is_spent = true;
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
