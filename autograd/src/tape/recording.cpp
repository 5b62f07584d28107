#include "tape/recording.h"

#include <algorithm>
#include <set>

#include "guards.h"
#include "parameter_state.h"
#include "tape/gradient_walk.h"

#include "mantissa/ops/elementwise.h"

namespace mantissa::detail {
namespace {

/// An 8-bit gradient would have no scale of its own, and would saturate or vanish unseen.
DType gradient_dtype(DType dtype) { return is_8_bit(dtype) ? DType::f32 : dtype; }

constexpr OpDef link_def{"link", PrecisionClass::as_is, {Role::activation}, {.kind = OpKind::exact}};

class Link final : public Primitive {
 public:
  Link() : Primitive(link_def) {}

  Tensor forward(Forward& call) override { return call.input(0); }
  void backward(Backward& call) override { call.set_grad(0, call.grad()); }
};

/// Gives the parameters their gradients, and with them the pass's journal.
void hand_over(ParameterGradients& totals, const Tensor& scale, std::shared_ptr<Journal> journal) {
  journal->close();
  std::shared_ptr<Journal> earlier;
  bool may_join = true;
  for (const auto& total : totals) {
    Journal::for_each_open([&](Journal& outer) { may_join &= !outer.keep_gradient(total.first); });
    const std::shared_ptr<Journal> open = total.first->holders > 0 ? total.first->open_pass() : nullptr;
    if (!open) continue;
    may_join &= !earlier || earlier == open;
    earlier = open;
  }
  if (earlier && may_join) {
    earlier->absorb(*journal);
    journal = earlier;
  }
  for (auto& [parameter, total] : totals) parameter->accumulate({total.take_own_f32(), scale}, journal);
}

}  // namespace

Tapes::Tapes() {
  context().dispatch.tapes.find([&](Recording* tape) {
    is_paused |= tape == nullptr;
    if (tape != nullptr && tape->is_open()) open = tape;
    return open != nullptr;
  });
}

const Tensor& SavedTensor::checked(std::string_view op) const {
  if (tensor.defined() && tensor.version() != version) {
    throw Error(op, ": a tensor of shape ", tensor.shape(),
                " that backward needs was written to after the forward pass");
  }
  return tensor;
}

bool Entry::adds_inputs() const { return op->name() == "add" || op->name() == "sub" || op->name() == "cat"; }

bool Entry::is_affine() const {
  const std::string_view name = op->name();
  if (name == "mul") return !sources[0].needs_grad() || !sources[1].needs_grad();
  if (name == "div") return !sources[1].needs_grad();
  return adds_inputs() || op->def().kind() == OpKind::exact || name == "sum" || name == "mean" ||
         name == "neg";
}

Source Recording::source_of(std::string_view op, const Tensor& tensor) const {
  if (!tensor.defined()) return {};
  const Lineage& lineage = tensor.state().lineage;
  Source source{.shape = tensor.shape(), .dtype = gradient_dtype(tensor.dtype())};
  if (lineage.gap_moment >= journal_->moment()) source.gap = lineage.gap;
  // What a layer makes of an adversarial example is data again.
  source.is_earlier_gradient =
      lineage.gap == Gap::gradient && source.gap == Gap::none && lineage.origin != Origin::layer;
  if (lineage.parameter) {
    if (lineage.parameter->requires_grad) source.parameter = lineage.parameter;
    return source;
  }
  const std::shared_ptr<Recording> recording = lineage.recording.lock();
  if (!recording || !recording->is_open()) return source;
  if (recording.get() != this) {
    if (body_readings) throw Error(op, captured_tensor_message);
    throw Error(op, ": the tensor was recorded on another tape; use that tape, or detach() the tensor");
  }
  if (lineage.recorded_version != tensor.version()) {
    throw Error(op, ": the result of ", entry(lineage.entry).op->name(),
                " was written to after the tape recorded it, so its gradient would be wrong");
  }
  source.entry = lineage.entry;
  source.output = lineage.output;
  source.dtype = grad_dtype(value_of(source));
  return source;
}

void Recording::append(std::unique_ptr<Entry> added, Tensor& output, std::span<Tensor> more_outputs) {
  added->first_value = static_cast<int>(grad_dtypes_.size());
  added->is_of_gradient = is_differentiating;
  for (const Source& source : added->sources) {
    has_held_parameter_ |= source.parameter && source.parameter->holders > 0;
    added->leads_to_parameter |= source.parameter || source.gap != Gap::none ||
                                 (source.entry >= 0 && entry(source.entry).leads_to_parameter);
  }
  const auto mark = [&](Tensor& result) {
    const int index = added->output_count++;
    grad_dtypes_.push_back(gradient_dtype(result.dtype()));
    if (!is_floating(result.dtype())) return;
    result.state().lineage = {.recording = weak_from_this(),
                              .entry = size(),
                              .output = index,
                              .recorded_version = result.version()};
  };
  mark(output);
  std::ranges::for_each(more_outputs, mark);
  entries_.push_back(std::move(added));
}

Tensor Recording::link(const Source& source, const Tensor& values, const std::vector<Source>& related) {
  auto added = std::make_unique<Entry>();
  added->op = std::make_unique<Link>();
  added->sources = {source};
  added->sources.insert(added->sources.end(), related.begin(), related.end());
  added->is_link = true;
  Tensor linked = values.detach();
  append(std::move(added), linked);
  linked.state().lineage.origin = values.state().lineage.origin;
  grad_dtypes_.back() = DType::f32;
  return linked;
}

void Recording::refuse_gap(const Source& source, std::string_view op) const {
  // If some parameters are being trained, those that no optimiser holds need no gradient, as with a teacher
  // model.
  if (source.gap == Gap::none || (source.gap == Gap::untrained && has_held_parameter_)) return;
  throw Error(
      "backward: ", op.empty() ? "the loss" : "an input of ", op,
      source.gap == Gap::gradient
          ? " comes from a parameter's grad(), which has no derivative; for a second derivative, use "
            "grad(output, input)"
          : " was computed from parameters where the tape could not record it, on another thread or in "
            "a hook; compute it on the tape's thread or under its Context",
      "; if it is meant to be a constant, detach() it");
}

void Recording::backward(const Tensor& output, const Tensor& grad, const Tensor& scale) {
  const auto lock = context().lock();
  if (!is_open_) throw Error("backward: this tape has been used; make a new Tape for each forward pass");
  const Source root = source_of("backward", output);
  refuse_gap(root, "");
  if (!root.parameter && (root.entry < 0 || !entry(root.entry).leads_to_parameter)) {
    throw Error(
        "backward: this tape recorded no path from a parameter to the loss; make the Tape before the forward "
        "pass");
  }
  is_open_ = false;
  ParameterGradients totals;
  try {
    totals = consume_tape(*this, {root, grad}, scale);
  } catch (...) {
    entries_.clear();
    throw;
  }
  entries_.clear();
  // Last, so that an op that throws leaves every gradient as it was.
  hand_over(totals, scale, std::move(journal_));
}

Tensor Recording::averaged_terms(const Tensor& loss) const {
  std::array<Tensor, 3> totals;  // Of loss functions, of other means, and of the weights alone.
  for (std::set<int> pending{source_of("step", loss).entry}; !pending.empty() && *pending.rbegin() >= 0;) {
    const Entry& latest = entry(pending.extract(*pending.rbegin()).value());
    if (const Tensor terms = latest.op->averaged_terms(loss.device()); terms.defined()) {
      Tensor& total = totals[latest.is_of_weights_alone                ? 2
                             : latest.op->def().kind() == OpKind::loss ? 0
                                                                       : 1];
      total = total.defined() ? ops::map(ops::Formula::add, DType::f32, total, terms) : terms;
      continue;
    }
    for (const Source& source : latest.sources) {
      if (latest.is_affine() || element_count(source.shape) == 1) pending.insert(source.entry);
    }
  }
  return totals[0].defined() ? totals[0] : totals[1].defined() ? totals[1] : totals[2];
}

}  // namespace mantissa::detail
