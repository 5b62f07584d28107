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

DType plan(const OpDef& op, Inputs inputs, const CastPolicy* policy) {
  DType dtype = widest_operand(op, inputs);
  if (!is_floating(dtype)) {
    if (op.integers() == Integers::keep) return dtype;
    if (op.integers() == Integers::refuse) {
      throw Error(op.name(), ": needs floating tensors, but got ", dtype, "; convert them with cast()");
    }
    dtype = DType::f32;
  }
  return policy != nullptr && op.kind() != OpKind::exact ? policy->choose(op, inputs, dtype) : dtype;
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

/// This thread's tapes, as one op finds them.
struct Tapes {
  Tapes() {
    context.tapes.find([&](detail::Recording* tape) {
      is_paused |= tape == nullptr;
      if (tape != nullptr && tape->is_open()) open = tape;
      return open != nullptr;
    });
  }

  detail::Recording* open = nullptr;  ///< The innermost that has yet to be used.
  bool is_paused = false;
};

Rounder rounder_for(const OpDef& op, Inputs inputs, DType dtype, const CastPolicy* policy,
                    const Tapes& tapes) {
  if (policy == nullptr || op.kind() == OpKind::exact || !is_floating(dtype)) return {};
  return {policy->plan_rounding(op, inputs, tapes.open != nullptr ? tapes.open->journal() : nullptr), op,
          dtype};
}

/// Nothing unless a tape is recording and an input needs a gradient.
std::optional<detail::Entry> begin_entry(const OpDef& op, Inputs inputs, const Tapes& tapes) {
  if (tapes.open == nullptr || tapes.is_paused) return {};
  detail::Entry entry;
  entry.sources.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const detail::Source& source = entry.sources.emplace_back(
        tapes.open->source_of(op.name(), op.role(i) == Role::index ? Tensor() : inputs[i]));
    if (source.parameter && source.parameter->holders == 0 && Scope::current() != nullptr)
      tapes.open->journal()->audit.note_use(inputs[i], *Scope::current());
  }
  if (std::ranges::none_of(entry.sources, &detail::Source::needs_grad)) return {};
  return entry;
}

/// For the output of an op that no tape recorded, although no NoGrad asked for that.
detail::Lineage unrecorded_lineage(const OpDef& op, Inputs inputs) {
  using detail::Gap;
  std::pair<Gap, uint64_t> gravest{Gap::none, 0};
  const auto gravity = [](std::pair<Gap, uint64_t> gap) {
    return std::tuple(gap.first > Gap::untrained, gap.second, gap.first);
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined() || op.role(i) == Role::index) continue;
    const detail::Lineage& given = inputs[i].state().lineage;
    std::pair gap{given.gap, given.gap_moment};
    if (given.parameter && given.parameter->requires_grad) {
      gap = {given.parameter->holders > 0 ? Gap::unrecorded : Gap::untrained, detail::latest_moment()};
    } else if (const auto tape = given.recording.lock(); tape && tape->is_open()) {
      gap = {Gap::unrecorded, detail::latest_moment()};
    }
    gravest = std::ranges::max(gravest, gap, {}, gravity);
  }
  return {.gap = gravest.first, .gap_moment = gravest.second};
}

detail::Origin origin_of_result(const OpDef& op, Inputs inputs) {
  detail::Origin origin = detail::Origin::constants;
  for (const Tensor& input : inputs) {
    if (input.defined()) origin = std::max(origin, input.state().lineage.origin);
  }
  if (origin != detail::Origin::weights) return origin;
  // The product of two parameters is a weight again, as a low-rank adapter's is.
  const bool is_layer = op.uses_rounder() ? !shows_parameter(inputs[0]) || op.role(1) == Role::weight ||
                                                !shows_parameter(inputs[1])
                                          : op.name() == "embedding";
  return is_layer ? detail::Origin::layer : origin;
}

}  // namespace

Tensor dispatch(std::unique_ptr<Op> op, Inputs inputs) {
  const OpDef& def = op->def();
  require_one_device(def, inputs);
  op->validate(inputs);
  const CastPolicy* policy = context.policies.innermost_or(nullptr);
  const Tapes tapes;
  const Scope* scope = Scope::current();
  const DType dtype = plan(def, inputs, policy);
  std::optional<detail::Entry> entry = begin_entry(def, inputs, tapes);
  Rounder rounder = rounder_for(def, inputs, dtype, policy, tapes);

  // Without a policy, this may be a call from inside another op, which it then follows.
  std::optional<ops::Tf32Guard> tf32;
  if (policy != nullptr && policy->allows_tf32(def) != ops::tf32_allowed())
    tf32.emplace(!ops::tf32_allowed());
  const detail::BareContext bare;
  const detail::Observers* observers = bare.lifted_observers();
  rounder.report_to(observers, scope);
  if (observers != nullptr) observers->notify(&Observer::before_op, def);
  const std::vector<Tensor> cast = cast_inputs(def, inputs, dtype, rounder);
  if (observers != nullptr) ops::take_kernel_note();
  Forward call(cast.empty() ? inputs : cast, dtype, rounder, entry ? &*entry : nullptr);
  Tensor output = op->forward(call);
  if (!def.uses_rounder() && rounder.rounds(Site::forward_output))
    output = rounder.rounded_in(output.dtype(), Site::forward_output, output);
  // An op may return one of its inputs, whose history must stay its own.
  if (!output.is_sole_owner()) output = output.detach();

  const Op& this_call = *op;
  const bool has_gradient = is_floating(output.dtype());
  if (entry && has_gradient) {
    entry->op = std::move(op);
    entry->rounder = rounder;
    if (scope != nullptr) entry->scope = scope->handle();
    entry->tf32 = ops::tf32_allowed();
    tapes.open->append(std::move(*entry), output);
  } else {
    output.state().lineage =
        has_gradient && !tapes.is_paused ? unrecorded_lineage(def, inputs) : detail::Lineage();
  }
  if (has_gradient) output.state().lineage.origin = origin_of_result(def, inputs);
  output.state().lineage.shows_parameter =
      has_gradient && def.kind() == OpKind::exact && def.name() != "cast" && shows_parameter(inputs[0]);
  if (observers != nullptr) {
    observers->notify(&Observer::after_forward,
                      OpEvent{def, scope, call.inputs(), output, ops::take_kernel_note(), rounder.rounding(),
                              inputs, this_call});
  }
  return output;
}

}  // namespace mantissa
