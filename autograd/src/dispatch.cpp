#include <algorithm>
#include <optional>

#include "context.h"
#include "parameter_state.h"
#include "recording.h"

#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/runtime.h"

namespace mantissa {
namespace {

using detail::context;

bool is_literal(const Tensor& tensor) { return tensor.state().lineage.is_literal; }

void require_one_device(const OpDef& op, Inputs inputs) {
  if (inputs.empty()) throw Error(op.name(), ": needs at least one tensor");
  if (!inputs[0].defined()) throw Error(op.name(), ": the first tensor is undefined");
  for (const Tensor& input : inputs) {
    if (input.defined() && input.device() != inputs[0].device()) {
      throw Error(op.name(), ": the inputs are on different devices, ", inputs[0].device(), " and ",
                  input.device(), "; move one with to_device()");
    }
  }
}

/// The operands' common dtype. A literal widens it only to reach its own kind: 0.5 makes integers floating.
DType widest_operand(const OpDef& op, Inputs inputs) {
  DType tensors = DType::boolean;
  DType literals = DType::boolean;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() || !op.is_operand(i)) continue;
    DType& widest = is_literal(inputs[i]) ? literals : tensors;
    widest = promote(widest, inputs[i].dtype());
  }
  const bool literals_lead = tensors == DType::boolean || (is_floating(literals) && !is_floating(tensors));
  return literals_lead ? promote(tensors, literals) : tensors;
}

DType plan(const OpDef& op, Inputs inputs) {
  DType dtype = widest_operand(op, inputs);
  if (!is_floating(dtype)) {
    if (op.integers() == Integers::keep) return dtype;
    if (op.integers() == Integers::refuse) {
      throw Error(op.name(), ": needs floating tensors, but got ", dtype, "; convert them with cast()");
    }
    dtype = DType::f32;
  }
  return context.policy != nullptr && op.kind() != OpKind::exact ? context.policy->choose(op, inputs, dtype)
                                                                 : dtype;
}

Tensor in_dtype(const Tensor& input, DType dtype) {
  const auto& parameter = input.state().lineage.parameter;
  return parameter && is_16_bit(dtype) ? parameter->working_copy(input, dtype) : ops::cast(input, dtype);
}

/// Empty if no input needs a cast. Literals get none, so 1e-8 does not become zero beside an f16 tensor.
std::vector<Tensor> cast_inputs(const OpDef& op, Inputs inputs, DType operand_dtype, const Rounder& rounder) {
  std::vector<Tensor> cast;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (!input.defined() || op.role(i) == Role::index || is_literal(input)) continue;
    // A recipe rounds once, from the values as they came.
    if (rounder.rounding() != nullptr && op.uses_rounder() && op.role(i) <= Role::weight) continue;
    const bool rounds = op.role(i) == Role::activation && rounder.rounds(Site::forward_input);
    const DType dtype = op.is_operand(i) ? operand_dtype : DType::f32;
    const bool is_read_wide = op.widens_itself() && dtype == DType::f32 && is_16_bit(input.dtype());
    if ((input.dtype() == dtype || is_read_wide) && !rounds) continue;
    if (cast.empty()) cast.assign(inputs.begin(), inputs.end());
    cast[i] = rounds ? rounder.rounded_in(dtype, Site::forward_input, input) : in_dtype(input, dtype);
  }
  return cast;
}

Rounder rounder_for(const OpDef& op, Device device, DType dtype, bool is_recorded) {
  if (context.policy == nullptr || op.kind() == OpKind::exact || !is_floating(dtype)) return {};
  Rounder rounder(context.policy->plan_rounding(op, device, is_recorded), op, dtype);
  rounder.report_to(context.observers);
  return rounder;
}

/// Nothing unless a tape is open and an input needs a gradient.
std::optional<detail::Entry> begin_entry(const OpDef& op, Inputs inputs) {
  if (context.recording == nullptr || !context.recording->is_open()) return {};
  detail::Entry entry;
  entry.sources.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    entry.sources.push_back(
        context.recording->source_of(op.name(), op.role(i) == Role::index ? Tensor() : inputs[i]));
  }
  if (std::ranges::none_of(entry.sources, &detail::Source::needs_grad)) return {};
  return entry;
}

}  // namespace

Tensor dispatch(std::unique_ptr<Op> op, Inputs inputs) {
  const OpDef& def = op->def();
  require_one_device(def, inputs);
  op->validate(inputs);
  const DType dtype = plan(def, inputs);
  std::optional<detail::Entry> entry = begin_entry(def, inputs);
  const Rounder rounder = rounder_for(def, inputs[0].device(), dtype, entry.has_value());

  // Without a policy, this may be a call from inside another op, which it then follows.
  const ops::Tf32Guard tf32(context.policy != nullptr ? context.policy->allows_tf32(def)
                                                      : ops::tf32_allowed());
  const detail::Context guards = context;
  const detail::BareContext bare;
  if (guards.observers != nullptr) guards.observers->notify(&Observer::before_op, def);
  const std::vector<Tensor> cast = cast_inputs(def, inputs, dtype, rounder);
  if (guards.observers != nullptr) ops::take_kernel_note();
  Forward call(cast.empty() ? inputs : cast, dtype, rounder, entry ? &*entry : nullptr);
  Tensor output = op->forward(call);
  if (!def.uses_rounder() && rounder.rounds(Site::forward_output))
    output = rounder.rounded_in(output.dtype(), Site::forward_output, output);
  // An op may return one of its inputs, whose history must stay its own.
  if (!output.is_sole_owner()) output = output.detach();

  const Op& this_call = *op;
  if (entry && is_floating(output.dtype())) {
    entry->op = std::move(op);
    entry->rounder = rounder;
    entry->scope = Scope::current();
    entry->tf32 = ops::tf32_allowed();
    guards.recording->append(std::move(*entry), output);
  }
  if (guards.observers != nullptr) {
    guards.observers->notify(&Observer::after_forward,
                             OpEvent{def, Scope::current(), call.inputs(), output, ops::take_kernel_note(),
                                     rounder.rounding(), inputs, this_call});
  }
  return output;
}

CastPolicyGuard::CastPolicyGuard(const CastPolicy* policy) : outer_(std::exchange(context.policy, policy)) {}

CastPolicyGuard::~CastPolicyGuard() { context.policy = outer_; }
const CastPolicy* CastPolicyGuard::current() { return context.policy; }

ObserverGuard::ObserverGuard(Observer& observer)
    : observer_(observer), outer_(std::exchange(context.observers, this)) {}

ObserverGuard::~ObserverGuard() { context.observers = outer_; }

Unobserved::Unobserved() : outer_(std::exchange(context.observers, nullptr)) {}

Unobserved::~Unobserved() { context.observers = outer_; }

}  // namespace mantissa
