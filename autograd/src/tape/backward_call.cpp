#include "tape/backward_call.h"

#include "guards.h"

#include "mantissa/autograd/functions/shape.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa {
namespace detail {
namespace {

/// Stands on the tape for the backward pass of an op that cannot be differentiated again.
class OpaqueGradient final : public Op {
 public:
  using Op::Op;

  Tensor forward(Forward& call) override { return call.input(0); }
  void backward(Backward& /*call*/) override {
    throw Error(name(),
                ": has no second derivative; write it as a Composite or a Primitive, or call grad() under "
                "NoGrad if its result is meant to be a constant");
  }
};

void run_opaque_backward(BackwardState& state) {
  const Entry& entry = state.entry();
  {
    const BareContext bare;
    state.options.is_recorded = false;
    Backward call(state);
    entry.op->backward(call);
    state.options.is_recorded = true;
  }
  for (Tensor& gradient : state.input_grads) {
    if (!gradient.defined()) continue;
    auto opaque = std::make_unique<Entry>();
    opaque->op = std::make_unique<OpaqueGradient>(entry.op->def());
    opaque->sources = entry.sources;
    for (const Tensor& given : state.output_grads)
      opaque->sources.push_back(state.tape.source_of("grad", given));
    gradient = gradient.detach();
    state.tape.append(std::move(opaque), gradient);
  }
}

/// A second derivative passes straight through.
Tensor rounded(const BackwardState& state, const Tensor& gradient, DType dtype, Site site) {
  if (state.entry().op->def().uses_rounder() || !state.rounder().rounds(site)) return gradient;
  const Tensor values = state.rounder().rounded_in(dtype, site, gradient);
  return state.options.is_recorded ? state.tape.link(state.tape.source_of("grad", gradient), values) : values;
}

}  // namespace

void run_backward(BackwardState& state) {
  const Entry& entry = state.entry();
  const bool is_recorded = state.options.is_recorded;
  if (state.options.lacks_loss_scale) state.own_rounder = entry.rounder.without_loss_scale();
  for (int i = 0; i < entry.output_count; ++i) {
    Tensor& gradient = state.output_grads[i];
    if (!gradient.defined()) continue;
    const DType dtype = state.in_range(state.tape.grad_dtype(entry.first_value + i));
    gradient = rounded(state, gradient, dtype, Site::input_gradient_grad);
    if (gradient.dtype() != dtype)
      gradient = is_recorded ? cast(gradient, dtype) : ops::cast(gradient, dtype);
  }
  const Tf32Choice tf32(entry.tf32);
  if (is_recorded && !entry.op->has_second_derivative()) {
    run_opaque_backward(state);
  } else {
    std::optional<InnerPolicy> policy;
    if (is_recorded) policy.emplace(state.in_range(entry.dtype));
    Backward call(state);
    entry.op->backward(call);
  }
  state.converted_saved.clear();
  for (size_t i = 0; entry.rounder.rounding() != nullptr && i < state.input_grads.size(); ++i) {
    Tensor& gradient = state.input_grads[i];
    if (gradient.defined() && entry.op->def().role(i) == Role::activation)
      gradient = rounded(state, gradient, gradient.dtype(), Site::input_gradient_result);
  }
}

}  // namespace detail

const Tensor& Backward::grad(size_t output) const {
  if (output >= state_.output_grads.size())
    throw Error(state_.entry().op->name(), ": there is no output ", output);
  return state_.output_grads[output];
}

const Tensor& Backward::saved(size_t index) const {
  const detail::Entry& entry = state_.entry();
  if (index >= entry.saved.size()) throw Error(entry.op->name(), ": forward saved no tensor number ", index);
  const Tensor& tensor = entry.saved[index].checked(entry.op->name());
  if (!tensor.defined() || !state_.options.lacks_loss_scale || tensor.state().lineage.is_literal)
    return tensor;
  return state_.converted_saved.emplace_front(ops::cast(tensor.detach(), state_.in_range(tensor.dtype())));
}

const Rounder& Backward::rounder() const { return state_.rounder(); }
size_t Backward::input_count() const { return state_.input_grads.size(); }
bool Backward::needs_grad(size_t input) const { return state_.is_wanted.at(input); }
const Shape& Backward::input_shape(size_t input) const { return state_.entry().sources.at(input).shape; }
DType Backward::grad_dtype(size_t input) const {
  return state_.in_range(state_.entry().sources.at(input).dtype);
}
bool Backward::is_recorded() const { return state_.options.is_recorded; }

void Backward::set_grad(size_t input, Tensor gradient) {
  if (!needs_grad(input)) return;
  if (gradient.shape() != input_shape(input) || !is_floating(gradient.dtype())) {
    throw Error(state_.entry().op->name(), ": input ", input, " needs a floating gradient of shape ",
                input_shape(input), ", but backward gave ", gradient.dtype(), " of shape ", gradient.shape());
  }
  state_.input_grads[input] = std::move(gradient);
  state_.slices[input].reset();
}

void Backward::set_slice_grad(size_t input, const SliceRange& range, Tensor gradient) {
  if (!needs_grad(input)) return;
  state_.input_grads[input] = std::move(gradient);
  state_.slices[input] = range;
}

Tensor Backward::as_input(size_t input, const Tensor& values) const {
  const detail::Source& source = state_.entry().sources.at(input);
  if (!is_recorded() || !values.defined() || (!source.needs_grad() && source.gap == detail::Gap::none))
    return values;
  if (values.shape() != source.shape) {
    throw Error(state_.entry().op->name(), ": input ", input, " has the shape ", source.shape,
                ", but as_input() got ", values.shape());
  }
  return state_.tape.link(source, values);
}

Tensor Backward::as_output(const Tensor& values, size_t output) const {
  if (!is_recorded()) return values;
  return state_.tape.link(
      {.entry = state_.index, .output = static_cast<int>(output), .shape = values.shape()}, values);
}

}  // namespace mantissa
