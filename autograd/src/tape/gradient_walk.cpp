#include "tape/gradient_walk.h"

#include <algorithm>

#include "guards.h"
#include "tape/recomputation.h"

namespace mantissa::detail {
namespace {

/// Carries gradients from the entry `last` back to the entry `first`.
class GradientWalk {
 public:
  GradientWalk(Recording& tape, int first, int last, WalkOptions options)
      : tape_(tape),
        first_(first),
        last_(last),
        first_value_(first <= last ? tape.entry(first).first_value : 0),
        values_(first <= last ? tape.entry(last).first_value + tape.entry(last).output_count - first_value_
                              : 0),
        state_{tape, options} {}

  /// Without any targets, every parameter is one.
  void aim_at(const std::vector<Source>& targets) {
    for (const Source& target : targets) {
      if (target.parameter) parameters_[target.parameter];
      if (Value* value = value_of(target)) value->is_target = true;
    }
    leads_to_target_.emplace();
    for (int index = first_; index <= last_; ++index) {
      leads_to_target_->push_back(std::ranges::any_of(tape_.entry(index).sources, [&](const Source& source) {
        return is_wanted(source) || source.gap != Gap::none;
      }));
    }
  }

  void seed(const Seed& seed) {
    if (is_wanted(seed.output)) deliver(seed.output, seed.gradient, {}, seed.gradient.numel() == 1);
  }

  /// Runs one entry's backward pass, if a gradient has reached it and is wanted beyond it.
  void pass(int index, const Observers* observers, const Tensor& loss_scale) {
    const Entry& entry = tape_.entry(index);
    if (!leads_to_target(index)) return;
    const std::span outputs(values_.begin() + (entry.first_value - first_value_), entry.output_count);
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
    run(entry, entry.is_hidden ? nullptr : observers, loss_scale);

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

  Value* value_of(const Source& source) {
    return source.entry >= first_ && source.entry <= last_ ? &values_[tape_.value_of(source) - first_value_]
                                                           : nullptr;
  }

  bool leads_to_target(int index) const {
    return leads_to_target_ ? (*leads_to_target_)[index - first_] : tape_.entry(index).leads_to_parameter;
  }

  bool is_wanted(const Source& source) {
    if (source.parameter) return !leads_to_target_ || parameters_.contains(source.parameter);
    const Value* value = value_of(source);
    return value != nullptr && (value->is_target || leads_to_target(source.entry));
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
    const Scope* scope = observers != nullptr ? entry.scope.lock().get() : nullptr;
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
                                    *entry.op, ops::take_kernel_note()});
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
  int first_, last_, first_value_;
  std::vector<Value> values_;
  std::optional<std::vector<bool>> leads_to_target_;  ///< For each entry.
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

ParameterGradients consume_tape(Recording& tape, const Seed& loss, const Tensor& loss_scale) {
  const BareContext bare;
  GradientWalk walk(tape, 0, tape.size() - 1, {});
  GradientAnnouncer announcer(tape, bare.lifted_observers());
  walk.seed(loss);
  for (int index = tape.size() - 1; index >= 0; --index) {
    walk.pass(index, bare.lifted_observers(), loss_scale);
    announcer.passed(tape.entry(index), walk.parameters());
    tape.free_entry(index);
  }
  return std::move(walk.parameters());
}

Tensors find_gradients(Recording& tape, const std::vector<Seed>& seeds, const std::vector<Source>& targets,
                       WalkOptions options) {
  int first = tape.size(), last = -1;
  for (const Source& target : targets) {
    if (target.needs_grad()) first = std::min(first, std::max(target.entry, 0));
  }
  for (const Seed& seed : seeds) last = std::max(last, seed.output.entry);

  const BareContext bare;
  std::optional<RecordedWalk> recorded;
  if (options.is_recorded) recorded.emplace(tape);
  GradientWalk walk(tape, first, last, options);
  walk.aim_at(targets);
  for (const Seed& seed : seeds) walk.seed(seed);
  for (int index = last; index >= first; --index) {
    walk.pass(index, nullptr, {});
    drop_saved(tape.entry(index));
  }
  Tensors gradients;
  for (const Source& target : targets) gradients.push_back(walk.gradient_of(target));
  return gradients;
}

}  // namespace mantissa::detail
