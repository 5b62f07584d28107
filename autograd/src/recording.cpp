#include "recording.h"

#include <unordered_map>

#include "context.h"
#include "parameter_state.h"

#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/runtime.h"

namespace mantissa {
namespace detail {
namespace {

/// An 8-bit gradient would have no scale of its own, and would saturate or vanish unseen.
DType gradient_dtype(DType dtype) { return is_8_bit(dtype) ? DType::f32 : dtype; }

bool adds_inputs(const OpDef& op) { return op.name() == "add" || op.name() == "sub" || op.name() == "cat"; }

/// Whether the gradients that it passes on are the same whatever its recorded inputs hold.
bool is_affine(const Entry& entry) {
  const OpDef& op = entry.op->def();
  if (op.name() == "mul") return !entry.sources[0].needs_grad() || !entry.sources[1].needs_grad();
  if (op.name() == "div") return !entry.sources[1].needs_grad();
  return adds_inputs(op) || op.kind() == OpKind::exact || op.name() == "sum" || op.name() == "mean" ||
         op.name() == "neg";
}

/// Sums in f32, so that a tensor with many uses loses no small contribution.
void add_to(Tensor& total, Tensor gradient) {
  total = total.defined() ? ops::map(ops::Formula::add, DType::f32, total, gradient) : std::move(gradient);
}

/// Ops may pass one gradient on to several inputs, or broadcast it, but a parameter's must be its own.
Tensor as_own_f32(Tensor gradient) {
  const bool fit = gradient.dtype() == DType::f32 && gradient.is_sole_owner() &&
                   gradient.is_packed(gradient.memory_order());
  return fit ? std::move(gradient) : ops::map(ops::Formula::identity, DType::f32, gradient);
}

void run_backward(Entry& entry, std::vector<Tensor>& gradients) {
  const OpDef& op = entry.op->def();
  const bool rounds_around = entry.rounder.rounding() != nullptr && !op.uses_rounder();
  if (rounds_around)
    entry.grad = entry.rounder.rounded_in(entry.grad_dtype, Site::input_gradient_grad, entry.grad);
  entry.grad = ops::cast(entry.grad, entry.grad_dtype);
  Backward call(entry, gradients);
  std::optional<ops::Tf32Guard> tf32;
  if (entry.tf32 != ops::tf32_allowed()) tf32.emplace(entry.tf32);
  entry.op->backward(call);
  for (size_t i = 0; rounds_around && i < gradients.size(); ++i) {
    if (gradients[i].defined() && op.role(i) == Role::activation)
      gradients[i] =
          entry.rounder.rounded_in(gradients[i].dtype(), Site::input_gradient_result, gradients[i]);
  }
}

/// Tells the observers of each parameter as its last use is undone.
class GradientAnnouncer {
 public:
  GradientAnnouncer(const std::vector<Entry>& entries, const Observers* observers) : observers_(observers) {
    if (observers == nullptr) return;
    for (const Entry& entry : entries) {
      for (const Source& source : entry.sources) ++uses_[source.parameter.get()];
    }
  }

  void passed(const Entry& entry, const Totals& totals) {
    if (observers_ == nullptr) return;
    for (const Source& source : entry.sources) {
      if (!source.parameter || --uses_[source.parameter.get()] > 0) continue;
      if (const auto total = totals.find(source.parameter); total != totals.end())
        observers_->notify(&Observer::after_gradient, GradientEvent{source.parameter.get(), total->second});
    }
  }

 private:
  const Observers* observers_;
  std::unordered_map<const ParameterState*, int> uses_;
};

/// Gives the parameters their gradients, and with them the pass's journal.
void hand_over(Totals& totals, const Tensor& scale, std::shared_ptr<Journal> journal) {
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
  for (auto& [parameter, total] : totals)
    parameter->accumulate({as_own_f32(std::move(total)), scale}, journal);
}

}  // namespace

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
    throw Error(op, ": the tensor was recorded on another tape; use that tape, or detach() the tensor");
  }
  if (lineage.recorded_version != tensor.version()) {
    throw Error(op, ": the result of ", entries_[lineage.entry].op->name(),
                " was written to after the tape recorded it, so its gradient would be wrong");
  }
  source.entry = lineage.entry;
  return source;
}

void Recording::append(Entry entry, Tensor& output) {
  output.state().lineage = {.recording = weak_from_this(),
                            .entry = static_cast<int>(entries_.size()),
                            .recorded_version = output.version()};
  entry.grad_dtype = gradient_dtype(output.dtype());
  for (const Source& source : entry.sources)
    has_held_parameter_ |= source.parameter && source.parameter->holders > 0;
  if (entries_.empty()) entries_.reserve(16);
  entries_.push_back(std::move(entry));
}

/// `op` took it as an input, and is empty for the loss.
void Recording::refuse_gap(const Source& source, std::string_view op) const {
  // Beside parameters that are trained, those that are not need no gradient, as a teacher's do not.
  if (source.gap == Gap::none || (source.gap == Gap::untrained && has_held_parameter_)) return;
  throw Error(
      "backward: ", op.empty() ? "the loss" : "an input of ", op,
      source.gap == Gap::gradient
          ? " comes from a gradient, and there is no second derivative"
          : " was computed from parameters where the tape could not record it, on another thread or in "
            "a hook; compute it on the tape's thread",
      "; if it is meant to be a constant, detach() it");
}

void Recording::refuse_gaps(const Entry& entry) const {
  for (const Source& source : entry.sources) {
    refuse_gap(source, entry.op->name());
    // An earlier gradient may serve as a constant. As a term of the loss it changes no gradient, so it was
    // meant as a penalty.
    if (source.is_earlier_gradient && entry.is_term_of_loss && adds_inputs(entry.op->def()))
      refuse_gap({.gap = Gap::gradient}, entry.op->name());
  }
}

void Recording::backward(const Tensor& output, const Tensor& grad, const Tensor& scale) {
  if (!is_open_) throw Error("backward: this tape has been used; make a new Tape for each forward pass");
  const Source root = source_of("backward", output);
  refuse_gap(root, "");
  if (!root.needs_grad()) {
    throw Error(
        "backward: this tape recorded no path from a parameter to the loss; make the Tape before the forward "
        "pass");
  }
  is_open_ = false;
  Totals totals = find_gradients(root, grad, scale);
  // Last, so that an op that throws leaves every gradient as it was.
  hand_over(totals, scale, std::move(journal_));
}

Totals Recording::find_gradients(const Source& root, const Tensor& grad, const Tensor& scale) {
  const BareContext bare;
  const Observers* const observers = bare.lifted_observers();
  std::vector<Entry> entries = std::move(entries_);
  Totals totals;
  GradientAnnouncer announcer(entries, observers);
  const auto deliver = [&](const Source& source, Tensor gradient, bool is_term_of_loss) {
    add_to(source.parameter ? totals[source.parameter] : entries[source.entry].grad, std::move(gradient));
    if (!source.parameter) entries[source.entry].is_term_of_loss &= is_term_of_loss;
  };

  deliver(root, grad, grad.numel() == 1);
  std::vector<Tensor> gradients;
  for (; !entries.empty(); announcer.passed(entries.back(), totals), entries.pop_back()) {
    Entry& entry = entries.back();
    if (!entry.grad.defined()) continue;
    refuse_gaps(entry);
    gradients.assign(entry.sources.size(), {});
    const Scope* scope = observers != nullptr ? entry.scope.lock().get() : nullptr;
    entry.rounder.report_to(observers, scope);
    if (observers != nullptr) {
      observers->notify(&Observer::before_op, entry.op->def());
      ops::take_kernel_note();
    }
    run_backward(entry, gradients);
    if (observers != nullptr)
      observers->notify(&Observer::after_backward,
                        BackwardEvent{entry.op->def(), scope, entry.grad, gradients, scale, *entry.op,
                                      ops::take_kernel_note()});
    const bool are_terms = entry.is_term_of_loss && is_affine(entry);
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i].defined()) deliver(entry.sources[i], std::move(gradients[i]), are_terms);
    }
  }
  return totals;
}

}  // namespace detail

bool Forward::needs_grad(size_t input) const {
  return entry_ != nullptr && entry_->sources.at(input).needs_grad();
}

void Forward::save(std::initializer_list<Tensor> tensors) {
  if (entry_ == nullptr) return;
  entry_->saved.reserve(entry_->saved.size() + tensors.size());
  for (const Tensor& tensor : tensors)
    entry_->saved.push_back({tensor, tensor.defined() ? tensor.version() : 0});
}

const Tensor& Backward::grad() const { return entry_.grad; }

const Rounder& Backward::rounder() const { return entry_.rounder; }

const Tensor& Backward::saved(size_t index) const {
  if (index >= entry_.saved.size())
    throw Error(entry_.op->name(), ": forward saved no tensor number ", index);
  const auto& [tensor, version] = entry_.saved[index];
  if (tensor.defined() && tensor.version() != version) {
    throw Error(entry_.op->name(), ": a tensor of shape ", tensor.shape(),
                " that backward needs was written to after the forward pass");
  }
  return tensor;
}

bool Backward::needs_grad(size_t input) const { return entry_.sources.at(input).needs_grad(); }
const Shape& Backward::input_shape(size_t input) const { return entry_.sources.at(input).shape; }
DType Backward::grad_dtype(size_t input) const { return entry_.sources.at(input).dtype; }

void Backward::set_grad(size_t input, Tensor gradient) {
  if (!needs_grad(input)) return;
  if (gradient.shape() != input_shape(input) || !is_floating(gradient.dtype())) {
    throw Error(entry_.op->name(), ": input ", input, " needs a floating gradient of shape ",
                input_shape(input), ", but backward gave ", gradient.dtype(), " of shape ", gradient.shape());
  }
  gradients_[input] = std::move(gradient);
}

}  // namespace mantissa
