#include "mantissa/autograd/composite.h"

#include "forward_call.h"
#include "guards.h"
#include "parameter_state.h"
#include "tape/gradient_walk.h"

#include "mantissa/autograd/functions/shape.h"
#include "mantissa/core/random.h"

namespace mantissa {
namespace {

using detail::Tensors;

Tensor cast_if_needed(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : cast(x, dtype); }

Tensors run_body(Composite& op, Tensors inputs, DType dtype, const Rounder& rounder) {
  const OpDef& def = op.def();
  const bool is_exact = def.kind() == OpKind::exact || def.kind() == OpKind::copy || !is_floating(dtype);
  const CastPolicyGuard no_policy(nullptr);
  std::optional<detail::InnerPolicy> policy;
  if (!is_exact) policy.emplace(dtype, def.uses_rounder() ? &rounder : nullptr);
  // Widened once, an input sums the gradients of its uses in f32.
  for (size_t i = 0; !is_exact && def.precision() != PrecisionClass::lower && i < inputs.size(); ++i) {
    if (detail::may_be_cast(def, inputs, i)) inputs[i] = cast_if_needed(inputs[i], DType::f32);
  }
  Tensors outputs = op.body(inputs);
  if (outputs.empty() || !std::ranges::all_of(outputs, &Tensor::defined))
    throw Error(op.name(), ": the body must give at least one output, and no undefined one");
  // A loss around a product takes the product's dtype only for that product.
  const bool stays_wide = def.kind() == OpKind::loss && def.precision() == PrecisionClass::lower;
  for (Tensor& output : outputs) {
    if (!is_exact && !stays_wide && is_floating(output.dtype())) output = cast_if_needed(output, dtype);
  }
  return outputs;
}

/// The body's tape ends at its inputs, so a gradient that took another way would be lost.
void refuse_captured_parameters(const Op& op, const std::vector<detail::Source>& outputs,
                                const detail::Recording& tape) {
  for (const detail::Source& output : outputs) {
    if (output.parameter || output.gap != detail::Gap::none ||
        (output.entry >= 0 && tape.entry(output.entry).leads_to_parameter))
      throw Error(op.name(), detail::captured_tensor_message);
  }
}

/// What the body has read, other than its inputs and what is already gone.
std::vector<detail::Reading> other_readings(detail::Recording& tape, Inputs inputs) {
  std::vector<detail::Reading>& readings = *tape.body_readings;
  for (int index = 0; index < tape.size(); ++index) {
    if (const auto& inner = tape.entry(index).body)
      readings.insert(readings.end(), inner->tape->body_readings->begin(), inner->tape->body_readings->end());
  }
  std::erase_if(readings, [&](const detail::Reading& reading) {
    const std::shared_ptr<detail::Storage> storage = reading.storage.lock();
    const auto is_it = [&](const Tensor& input) {
      return input.defined() && input.state().storage == storage;
    };
    return !storage || std::ranges::any_of(inputs, is_it);
  });
  return readings;
}

/// Gives each input that `call` wants the gradient of its stand-in on `tape`.
void pass_gradients_on(Backward& call, detail::Recording& tape, std::vector<detail::Source> inputs,
                       const std::vector<detail::Source>& outputs, detail::WalkOptions options) {
  std::vector<detail::Seed> seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (call.grad(i).defined()) seeds.push_back({outputs[i], call.grad(i)});
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!call.needs_grad(i)) inputs[i] = {};
  }
  Tensors gradients = detail::find_gradients(tape, seeds, inputs, options).gradients;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (gradients[i].defined()) call.set_grad(i, std::move(gradients[i]));
  }
}

std::vector<detail::Source> sources_of(const Op& op, const Tensors& tensors, const detail::Recording& tape) {
  std::vector<detail::Source> sources;
  for (const Tensor& tensor : tensors) sources.push_back(tape.source_of(op.name(), tensor));
  return sources;
}

}  // namespace

Tensors detail::inline_body(Composite& op, Inputs inputs, DType dtype) {
  Tensors cast_inputs(inputs.begin(), inputs.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (detail::may_be_cast(op.def(), inputs, i))
      cast_inputs[i] = cast_if_needed(inputs[i], op.def().is_operand(i) ? dtype : DType::f32);
  }
  return run_body(op, std::move(cast_inputs), dtype, {});
}

Tensor Composite::forward(Forward& call) {
  std::optional<RandomRecorder> recorder;
  if (call.entry_ != nullptr) {
    for (int i = 0; i < std::ssize(call.inputs()); ++i)
      call.entry_->saved.push_back({.tensor = call.input(i), .input = i});
    draws_.clear();
    recorder.emplace(draws_);
  }
  is_fused_ = has_fused_kernel(call);
  if (is_fused_) return fused_forward(call);
  Tensors outputs = record_body(call);
  for (size_t i = 1; i < outputs.size(); ++i) call.add_output(std::move(outputs[i]));
  return std::move(outputs.front());
}

Tensors Composite::record_body(Forward& call) {
  refuse_changed_captures();
  const auto tape = std::make_shared<detail::Recording>();
  tape->body_readings.emplace();
  const detail::TapeGuard recording(*tape);
  Tensors inputs(call.inputs().begin(), call.inputs().end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined() && !detail::is_literal(inputs[i]))
      inputs[i] = call.needs_grad(i) ? tape->link({}, inputs[i]) : inputs[i].detach();
  }
  Tensors outputs = run_body(*this, inputs, call.dtype(), call.rounder());
  detail::RecordedBody recorded{tape, sources_of(*this, inputs, *tape), sources_of(*this, outputs, *tape)};
  refuse_captured_parameters(*this, recorded.outputs, *tape);
  if (call.entry_ != nullptr) {
    captures_ = std::make_shared<std::vector<detail::Reading>>(other_readings(*tape, inputs));
    call.entry_->body = std::make_unique<detail::RecordedBody>(std::move(recorded));
  }
  return outputs;
}

/// The body would give other values than it first did.
void Composite::refuse_changed_captures() const {
  for (size_t i = 0; captures_ && i < captures_->size(); ++i) {
    const auto& [storage, version] = (*captures_)[i];
    if (const auto live = storage.lock(); live && live->version != version) {
      throw Error(name(),
                  ": the body must run again, but a tensor that it captured has been written to; make that "
                  "tensor an input, and write to it outside the body");
    }
  }
}

void Composite::backward(Backward& call) {
  if (call.is_recorded()) return differentiate_body_on_tape(call);
  if (is_fused_) return fused_backward(call);
  const detail::RecordedBody& recorded = *call.state_.entry().body;
  pass_gradients_on(call, *recorded.tape, recorded.inputs, recorded.outputs, call.state_.options);
}

/// Runs the body again where a second derivative can follow it, and walks back along just that.
void Composite::differentiate_body_on_tape(Backward& call) {
  refuse_changed_captures();
  const detail::BackwardState& state = call.state_;
  Tensors inputs;
  for (size_t i = 0; i < call.input_count(); ++i) inputs.push_back(call.saved(i));
  const Tensors outputs = [&] {
    const RandomReplay same_draws(RandomDraws{.sequences = draws_});
    return run_body(*this, inputs, state.in_range(state.entry().dtype), call.rounder());
  }();
  pass_gradients_on(call, state.tape, sources_of(*this, inputs, state.tape),
                    sources_of(*this, outputs, state.tape), state.options);
}

}  // namespace mantissa
