#include "tape/backward_call.h"

#include "guards.h"

#include "mantissa/autograd/functions/shape.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa {
namespace detail {
namespace {

/// Stands on the tape for a tensor that an op computed out of its sight.
class DeadEnd final : public Op {
 public:
  DeadEnd(const OpDef& def, std::string_view reason) : Op(def), reason_(reason) {}

  Tensor forward(Forward& call) override { return call.input(0); }
  void backward(Backward& /*call*/) override { throw Error(name(), ": has no second derivative", reason_); }

 private:
  std::string_view reason_;
};

/// `values` as a tensor that depends on `sources`, and through which a derivative is an error.
Tensor dead_end(const BackwardState& state, const Tensor& values, std::vector<Source> sources,
                std::string_view reason) {
  auto added = std::make_unique<Entry>();
  added->op = std::make_unique<DeadEnd>(state.entry().op->def(), reason);
  added->sources = std::move(sources);
  Tensor marked = values.detach();
  state.tape.append(std::move(added), marked);
  return marked;
}

void run_opaque_backward(BackwardState& state) {
  const Entry& entry = state.entry();
  {
    const BareContext bare;
    state.options.is_recorded = false;
    Backward call(state);
    entry.op->backward(call);
    state.options.is_recorded = true;
  }
  std::vector<Source> sources = entry.sources;
  for (const Tensor& given : state.output_grads) sources.push_back(state.tape.source_of("grad", given));
  for (Tensor& gradient : state.input_grads) {
    if (!gradient.defined()) continue;
    gradient = dead_end(state, gradient, sources,
                        "; write it as a Composite or a Primitive, or call grad() under NoGrad if its result "
                        "is meant to be a constant");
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
  const detail::SavedTensor& saved = entry.saved[index];
  const Tensor& tensor = saved.checked(entry.op->name());
  if (!tensor.defined() || !state_.options.lacks_loss_scale || tensor.state().lineage.is_literal)
    return tensor;
  Tensor& values =
      state_.converted_saved.emplace_front(ops::cast(tensor.detach(), state_.in_range(tensor.dtype())));
  if (!is_recorded() || !is_floating(values.dtype())) return values;
  if (saved.input >= 0) return values = as_input(saved.input, values);
  if (saved.output >= 0)
    return values = state_.tape.link({.entry = state_.index, .output = saved.output, .shape = values.shape()},
                                     values);
  return values = detail::dead_end(
             state_, values, entry.sources,
             " through a saved tensor that is neither an input nor an output; compute it again in "
             "backward(), or detach() it if it is a constant");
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
  if (state_.input_grads[input].defined())
    throw Error(state_.entry().op->name(), ": input ", input,
                " has a gradient already; an op gives it one slice's at most");
  state_.input_grads[input] = std::move(gradient);
  state_.slices[input] = range;
}

Tensor Backward::as_input(size_t input, const Tensor& values) const {
  const detail::Source& source = state_.entry().sources.at(input);
  if (!is_recorded() || !values.defined()) return values;
  if (!source.needs_grad() && source.gap == detail::Gap::none) return values.detach();
  if (values.shape() != source.shape) {
    throw Error(state_.entry().op->name(), ": input ", input, " has the shape ", source.shape,
                ", but as_input() got ", values.shape());
  }
  return state_.tape.link(source, values);
}

}  // namespace mantissa
