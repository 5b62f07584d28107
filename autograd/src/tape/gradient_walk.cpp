#include "tape/gradient_walk.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "guards.h"
#include "tape/recomputation.h"

namespace mantissa::detail {
namespace {

/// Carries gradients back through some of a tape's entries.
class GradientWalk {
 public:
  /// `entries` are in the tape's order. Every parameter is a target, until aim_at() says otherwise.
  GradientWalk(Recording& tape, std::vector<int> entries, WalkOptions options)
      : tape_(tape), entries_(std::move(entries)), state_{tape, options} {
    size_t count = 0;
    nodes_.reserve(entries_.size());
    for (const int index : entries_) {
      nodes_.push_back({count, tape.entry(index).leads_to_parameter});
      count += tape.entry(index).output_count;
    }
    values_.resize(count);
  }

  void aim_at(const std::vector<Source>& targets) {
    wants_every_parameter_ = false;
    for (const Source& target : targets) {
      if (target.parameter) parameters_[target.parameter];
      if (Value* value = value_of(target)) value->is_target = true;
    }
    for (size_t i = 0; i < entries_.size(); ++i) {
      nodes_[i].leads_to_target = std::ranges::any_of(
          tape_.entry(entries_[i]).sources,
          [&](const Source& source) { return is_wanted(source) || source.gap != Gap::none; });
    }
  }

  void seed(const Seed& seed) {
    if (is_wanted(seed.output)) deliver(seed.output, seed.gradient, {}, seed.gradient.numel() == 1);
  }

  /// Runs one entry's backward pass, if a gradient has reached it and is wanted beyond it.
  void pass(int index, const Observers* observers, const Tensor& loss_scale) {
    const Entry& entry = tape_.entry(index);
    const Node& node = *node_of(index);
    if (!node.leads_to_target) return;
    const std::span outputs = std::span(values_).subspan(node.first_value, entry.output_count);
    state_.output_grads.clear();
    for (Value& output : outputs)
      state_.output_grads.push_back(output.is_target ? output.sum.total() : output.sum.take());
    if (std::ranges::none_of(state_.output_grads, &Tensor::defined)) return;
    const bool is_term_of_loss = std::ranges::all_of(outputs, &Value::is_term_of_loss);
    refuse_gaps(entry, is_term_of_loss);

    state_.index = index;
    state_.is_wanted.clear();
    for (const Source& source : entry.sources) state_.is_wanted.push_back(is_wanted(source));
    state_.input_grads.assign(entry.sources.size(), {});
    state_.slices.assign(entry.sources.size(), {});
    run(entry, entry.is_link ? nullptr : observers, loss_scale);

    const bool are_terms = is_term_of_loss && entry.is_affine();
    state_.output_grads.clear();
    for (size_t i = 0; i < entry.sources.size(); ++i) {
      if (state_.input_grads[i].defined())
        deliver(entry.sources[i], std::move(state_.input_grads[i]), state_.slices[i], are_terms);
    }
  }

  ParameterGradients& parameters() { return parameters_; }

  Tensor gradient_of(const Source& target) {
    if (target.parameter) return parameters_[target.parameter].total();
    Value* value = value_of(target);
    return value != nullptr ? value->sum.total() : Tensor();
  }

 private:
  struct Value {
    GradientSum sum;
    bool is_target = false;
    bool is_term_of_loss = true;  ///< Until it is found to reach the loss other than through a sum.
  };

  struct Node {
    size_t first_value;
    bool leads_to_target;
  };

  /// Null for an entry that is no part of the walk.
  const Node* node_of(int index) const {
    if (index >= 0 && index < std::ssize(entries_) && entries_[index] == index) return &nodes_[index];
    const auto found = std::ranges::lower_bound(entries_, index);
    return found != entries_.end() && *found == index ? &nodes_[found - entries_.begin()] : nullptr;
  }

  Value* value_of(const Source& source) {
    const Node* node = source.entry >= 0 ? node_of(source.entry) : nullptr;
    return node != nullptr ? &values_[node->first_value + source.output] : nullptr;
  }

  bool is_wanted(const Source& source) {
    if (source.parameter) return wants_every_parameter_ || parameters_.contains(source.parameter);
    const Value* value = value_of(source);
    return value != nullptr && (value->is_target || node_of(source.entry)->leads_to_target);
  }

  void deliver(const Source& source, Tensor gradient, const std::optional<SliceRange>& range,
               bool is_term_of_loss) {
    GradientSum& sum = source.parameter ? parameters_[source.parameter] : value_of(source)->sum;
    if (!source.parameter) value_of(source)->is_term_of_loss &= is_term_of_loss;
    if (range) return sum.add_slice(source.shape, *range, std::move(gradient), state_.options.is_recorded);
    sum.add(std::move(gradient), state_.options.is_recorded);
  }

  void refuse_gaps(const Entry& entry, bool is_term_of_loss) const {
    for (const Source& source : entry.sources) {
      tape_.refuse_gap(source, entry.op->name());
      // An earlier gradient may serve as a constant. As a term of the loss it changes no gradient, so it was
      // meant as a penalty.
      if (source.is_earlier_gradient && is_term_of_loss && entry.adds_inputs())
        tape_.refuse_gap({.gap = Gap::gradient}, entry.op->name());
    }
  }

  void run(const Entry& entry, const Observers* observers, const Tensor& loss_scale) {
    if (observers != nullptr) observers->notify(&Observer::before_op, entry.op->def());
    if (entry.recomputation && entry.recomputation->is_due) recompute(tape_, state_.index);
    const Scope* scope = observers != nullptr && !entry.is_of_gradient ? entry.scope.lock().get() : nullptr;
    entry.rounder.report_to(observers, scope);
    if (observers == nullptr) return run_backward(state_);
    ops::take_kernel_note();
    run_backward(state_);
    observers->for_each([&](const Observer& observer) {
      if (observer.needs_padded_gradients(scope)) pad_slices(entry);
    });
    const Tensor& output_grad = *std::ranges::find_if(state_.output_grads, &Tensor::defined);
    observers->notify(&Observer::after_backward,
                      BackwardEvent{entry.op->def(), scope, output_grad, state_.input_grads, loss_scale,
                                    entry.is_of_gradient ? grad_call() : *entry.op, ops::take_kernel_note()});
  }

  void pad_slices(const Entry& entry) {
    for (size_t i = 0; i < entry.sources.size(); ++i) {
      const std::optional<SliceRange> range = std::exchange(state_.slices[i], {});
      if (!range) continue;
      GradientSum padded;
      padded.add_slice(entry.sources[i].shape, *range, state_.input_grads[i], /*is_recorded=*/false);
      state_.input_grads[i] = padded.take();
    }
  }

  Recording& tape_;
  std::vector<int> entries_;
  std::vector<Node> nodes_;  ///< One for each of those.
  std::vector<Value> values_;
  bool wants_every_parameter_ = true;
  ParameterGradients parameters_;
  BackwardState state_;
};

/// Tells the observers of each parameter as its last use is undone.
class GradientAnnouncer {
 public:
  GradientAnnouncer(const Recording& tape, const Observers* observers) : observers_(observers) {
    for (int index = 0; observers != nullptr && index < tape.size(); ++index) {
      for (const Source& source : tape.entry(index).sources) ++uses_[source.parameter.get()];
    }
  }

  void passed(const Entry& entry, ParameterGradients& totals) {
    if (observers_ == nullptr) return;
    for (const Source& source : entry.sources) {
      if (!source.parameter || --uses_[source.parameter.get()] > 0) continue;
      if (const auto sum = totals.find(source.parameter); sum != totals.end())
        observers_->notify(&Observer::after_gradient,
                           GradientEvent{source.parameter.get(), sum->second.total()});
    }
  }

 private:
  const Observers* observers_;
  std::unordered_map<const ParameterState*, int> uses_;
};

/// What the seeds depend on, from the entry `first` on.
struct Ancestry {
  Ancestry(const Recording& tape, const std::vector<Seed>& seeds, int first) {
    std::set<int> pending;
    const auto reach = [&](const Source& source) {
      if (source.parameter) parameters.insert(source.parameter.get());
      if (source.entry < first) return;
      pending.insert(source.entry);
      values.insert(tape.value_of(source));
    };
    for (const Seed& seed : seeds) reach(seed.output);
    while (!pending.empty()) {
      entries.push_back(pending.extract(*pending.rbegin()).value());
      std::ranges::for_each(tape.entry(entries.back()).sources, reach);
    }
  }

  std::vector<int> entries;  ///< The latest first.
  std::unordered_set<int> values;
  std::unordered_set<const ParameterState*> parameters;
};

/// Has a tape record the walk along itself.
class RecordedWalk {
 public:
  explicit RecordedWalk(Recording& tape)
      : tape_(tape), guard_(tape), was_differentiating_(std::exchange(tape.is_differentiating, true)) {}
  ~RecordedWalk() { tape_.is_differentiating = was_differentiating_; }
  RecordedWalk(const RecordedWalk&) = delete;
  RecordedWalk& operator=(const RecordedWalk&) = delete;

 private:
  Recording& tape_;
  TapeGuard guard_;
  bool was_differentiating_;
};

}  // namespace

const Op& grad_call() {
  static constexpr OpDef definition{
      "grad", PrecisionClass::fp32, {Role::activation}, {.kind = OpKind::exact}};
  static const struct GradCall final : Op {
    GradCall() : Op(definition) {}
    Tensor forward(Forward& call) override { return call.input(0); }
  } only;
  return only;
}

ParameterGradients consume_tape(Recording& tape, const Seed& loss, const Tensor& loss_scale) {
  const BareContext bare;
  std::vector<int> all(tape.size());
  std::iota(all.begin(), all.end(), 0);
  GradientWalk walk(tape, std::move(all), {});
  GradientAnnouncer announcer(tape, bare.lifted_observers());
  walk.seed(loss);
  for (int index = tape.size() - 1; index >= 0; --index) {
    walk.pass(index, bare.lifted_observers(), loss_scale);
    announcer.passed(tape.entry(index), walk.parameters());
    tape.free_entry(index);
  }
  return std::move(walk.parameters());
}

FoundGradients find_gradients(Recording& tape, const std::vector<Seed>& seeds,
                              const std::vector<Source>& targets, WalkOptions options) {
  int first = tape.size();
  for (const Source& target : targets) {
    if (target.needs_grad()) first = std::min(first, std::max(target.entry, 0));
  }
  const Ancestry ancestry(tape, seeds, first);

  const BareContext bare;
  std::optional<RecordedWalk> recorded;
  if (options.is_recorded) recorded.emplace(tape);
  GradientWalk walk(tape, {ancestry.entries.rbegin(), ancestry.entries.rend()}, options);
  walk.aim_at(targets);
  for (const Seed& seed : seeds) walk.seed(seed);
  for (const int index : ancestry.entries) {
    walk.pass(index, nullptr, {});
    drop_saved(tape.entry(index));
  }
  FoundGradients found;
  for (const Source& target : targets) {
    found.gradients.push_back(walk.gradient_of(target));
    found.is_connected.push_back(target.entry >= 0 ? ancestry.values.contains(tape.value_of(target))
                                                   : ancestry.parameters.contains(target.parameter.get()));
  }
  return found;
}

}  // namespace mantissa::detail
