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

bool is_cast(const OpDef& op, Inputs inputs, size_t index) {
  return inputs[index].defined() && op.role(index) != Role::index && !detail::is_literal(inputs[index]);
}

Tensors run_body(Composite& op, Tensors inputs, DType dtype, const Rounder& rounder) {
  const OpDef& def = op.def();
  const bool is_exact = def.kind() == OpKind::exact || !is_floating(dtype);
  const CastPolicyGuard no_policy(nullptr);
  std::optional<detail::InnerPolicy> policy;
  if (!is_exact) policy.emplace(dtype, def.uses_rounder() ? &rounder : nullptr);
  // Widened once, an input sums the gradients of its uses in f32.
  for (size_t i = 0; !is_exact && def.precision() != PrecisionClass::lower && i < inputs.size(); ++i) {
    if (is_cast(def, inputs, i)) inputs[i] = cast_if_needed(inputs[i], DType::f32);
  }
  Tensors outputs = op.body(inputs);
  if (outputs.empty() || !std::ranges::all_of(outputs, &Tensor::defined))
    throw Error(op.name(), ": the body must give at least one output, and no undefined one");
  for (Tensor& output : outputs) {
    if (!is_exact && is_floating(output.dtype())) output = cast_if_needed(output, dtype);
  }
  return outputs;
}

/// The body's tape ends at its inputs, so a gradient that took another way would be lost.
void refuse_captured_parameters(const Op& op, const Tensor& output, const detail::Recording* tape,
                                uint64_t start) {
  const detail::Lineage& lineage = output.state().lineage;
  const bool is_recorded = tape != nullptr && lineage.recording.lock().get() == tape;
  if ((lineage.parameter && lineage.parameter->requires_grad) ||
      (lineage.gap != detail::Gap::none && lineage.gap_moment >= start) ||
      (is_recorded && tape->entry(lineage.entry).leads_to_parameter))
    throw Error(op.name(), ": the body uses a tensor that needs a gradient and is not among its inputs");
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
  Tensors gradients = detail::find_gradients(tape, seeds, inputs, options);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (gradients[i].defined()) call.set_grad(i, std::move(gradients[i]));
  }
}

std::vector<detail::Source> sources_of(const Op& op, const Tensors& tensors, const detail::Recording& tape) {
  std::vector<detail::Source> sources;
  for (const Tensor& tensor : tensors) sources.push_back(tape.source_of(op.name(), tensor));
  return sources;
}

class FunctionComposite final : public Composite {
 public:
  FunctionComposite(const OpDef& def, std::function<Tensor(Inputs)> function)
      : Composite(def), function_(std::move(function)) {}

  Tensors body(Inputs inputs) override { return {function_(inputs)}; }

 private:
  std::function<Tensor(Inputs)> function_;
};

}  // namespace

Tensors detail::inline_body(Composite& op, Inputs inputs, DType dtype) {
  Tensors cast_inputs(inputs.begin(), inputs.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_cast(op.def(), inputs, i))
      cast_inputs[i] = cast_if_needed(inputs[i], op.def().is_operand(i) ? dtype : DType::f32);
  }
  return run_body(op, std::move(cast_inputs), dtype, {});
}

Tensor Composite::forward(Forward& call) {
  std::optional<RandomRecorder> recorder;
  if (call.entry_ != nullptr) {
    for (const Tensor& input : call.inputs()) call.entry_->saved.push_back({input});
    draws_.clear();
    recorder.emplace(draws_);
  }
  is_fused_ = has_fused_kernel(call.inputs());
  if (is_fused_) return fused_forward(call);
  Tensors outputs = record_body(call);
  for (size_t i = 1; i < outputs.size(); ++i) call.add_output(std::move(outputs[i]));
  return std::move(outputs.front());
}

Tensors Composite::record_body(Forward& call) {
  const uint64_t start = next_moment();
  const auto tape = call.entry_ != nullptr ? std::make_shared<detail::Recording>() : nullptr;
  std::optional<detail::TapeGuard> recording;
  if (tape) recording.emplace(*tape);
  Tensors inputs(call.inputs().begin(), call.inputs().end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined() && !detail::is_literal(inputs[i]))
      inputs[i] = call.needs_grad(i) ? tape->link({}, inputs[i]) : inputs[i].detach();
  }
  Tensors outputs = run_body(*this, inputs, call.dtype(), call.rounder());
  for (const Tensor& output : outputs) refuse_captured_parameters(*this, output, tape.get(), start);
  if (tape) {
    call.entry_->body = std::make_unique<detail::RecordedBody>(
        detail::RecordedBody{tape, sources_of(*this, inputs, *tape), sources_of(*this, outputs, *tape)});
  }
  return outputs;
}

void Composite::backward(Backward& call) {
  if (call.is_recorded()) return differentiate_body_on_tape(call);
  if (is_fused_) return fused_backward(call);
  const detail::RecordedBody& recorded = *call.state_.entry().body;
  pass_gradients_on(call, *recorded.tape, recorded.inputs, recorded.outputs, call.state_.options);
}

/// Runs the body again where a second derivative can follow it, and walks back along just that.
void Composite::differentiate_body_on_tape(Backward& call) {
  const detail::BackwardState& state = call.state_;
  Tensors inputs;
  for (size_t i = 0; i < call.input_count(); ++i) inputs.push_back(call.as_input(i, call.saved(i)));
  const Tensors outputs = [&] {
    const RandomReplay same_draws(RandomDraws{.sequences = draws_});
    return run_body(*this, inputs, state.in_range(state.entry().dtype), call.rounder());
  }();
  pass_gradients_on(call, state.tape, sources_of(*this, inputs, state.tape),
                    sources_of(*this, outputs, state.tape), state.options);
}

Tensor composite(const OpDef& def, const std::vector<Tensor>& inputs, std::function<Tensor(Inputs)> body) {
  return dispatch(std::make_unique<FunctionComposite>(def, std::move(body)), inputs);
}

}  // namespace mantissa
