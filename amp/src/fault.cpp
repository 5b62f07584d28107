#include "mantissa/amp/fault.h"

#include <algorithm>
#include <unordered_map>

#include "tensor_checks.h"

#include "mantissa/autograd/observer.h"
#include "mantissa/autograd/parameter.h"
#include "mantissa/autograd/tape.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::amp {
namespace {

bool is_finite(const Tensor& tensor) { return std::isfinite(amax(tensor)); }

/// The first of an op's outputs that is not finite, or else its first.
const Tensor& worst_output(const OpEvent& event) {
  const auto spoilt = std::ranges::find_if_not(event.more_outputs, is_finite);
  return spoilt != event.more_outputs.end() && is_finite(event.output) ? *spoilt : event.output;
}

double largest_finite(Inputs tensors) {
  float largest = 0;
  for (const Tensor& tensor : tensors) {
    if (!has_floats(tensor)) continue;
    const Tensor finite = ops::map(ops::Formula::isfinite, DType::boolean, tensor);
    largest =
        std::max(largest, amax(ops::map(ops::Formula::where, DType::f32, finite, tensor, ops::number(0))));
  }
  return largest;
}

template <class Event>
Fault fault_in(const Event& event, Pass pass, const std::string& name, const Tensor& tensor, Inputs inputs) {
  return {.layer = event.scope != nullptr ? std::optional(event.scope->path()) : std::nullopt,
          .op = std::string(event.op.name()),
          .pass = pass,
          .tensor = name,
          .format = format_name(tensor.dtype()),
          .is_nan = std::isnan(amax(tensor)),
          .largest_input = largest_finite(inputs)};
}

std::string input_name(const OpDef& op, size_t input) {
  if (op.role(input) == Role::activation) return "input";
  return op.role(input) == Role::bias ? "bias" : "weight";
}

/// Products and sums make a NaN only out of infinities of their own. Of the rest, these have poles or gaps.
bool may_be_undefined(const OpDef& op, const Fault& fault) {
  constexpr std::array partial{"div", "log", "pow", "sqrt"};
  return (fault.is_nan && !op.uses_rounder() && fault.largest_input < 1e18) ||
         std::ranges::count(partial, op.name()) > 0;
}

/// Follows each value that is not finite from op to op, so that the one that reaches the loss is the one
/// named.
class FaultFinder final : public Observer {
 public:
  std::optional<Fault> cause_of(const Tensor& loss) const {
    if (is_finite(loss)) return {};
    const auto found = origins_.find(loss.state().storage.get());
    return found != origins_.end() ? std::optional(found->second.fault) : std::nullopt;
  }

  const std::optional<Fault>& backward_fault() const { return backward_fault_; }

 private:
  struct Origin {
    Fault fault;
    bool is_mask = false;  ///< Minus infinity that was passed in, which a softmax is meant to get.
    size_t order = 0;
    Tensor kept;  ///< So that no other tensor takes its address.
  };

  void before_op(const OpDef& /*op*/) override { rounding_fault_.reset(); }

  void after_rounding(const RoundingEvent& event) override {
    constexpr std::array names{"input",          "weight",          "output", "output gradient", "weight",
                               "input gradient", "output gradient", "input",  "weight gradient"};
    if (rounding_fault_ || is_finite(event.after.values) || !is_finite(event.before)) return;
    rounding_fault_ =
        fault_in(event, is_forward(event.site) ? Pass::forward : Pass::backward,
                 names.at(static_cast<size_t>(event.site)), event.after.values, {&event.before, 1});
    rounding_fault_->format = to_string(event.quantizer.format);
  }

  /// The earliest among the op's inputs.
  std::optional<Origin> inherited(const OpEvent& event) const {
    std::optional<Origin> earliest;
    for (size_t i = 0; i < event.given_inputs.size(); ++i) {
      const Tensor& input = event.given_inputs[i];
      if (is_finite(input)) continue;
      Origin origin{fault_in(event, Pass::forward, input_name(event.op, i), input, event.given_inputs),
                    !is_parameter(input) && reduce_all(ops::Reducer::max, input) < HUGE_VALF,
                    origins_.size()};
      origin.fault.cause = is_parameter(input) ? FaultCause::weight : FaultCause::input;
      if (const auto found = origins_.find(input.state().storage.get()); found != origins_.end())
        origin = found->second;
      if (!earliest ||
          std::pair(origin.is_mask, origin.order) < std::pair(earliest->is_mask, earliest->order))
        earliest = origin;
    }
    return earliest;
  }

  std::optional<Fault> made_here(const OpEvent& event, bool follows_mask) const {
    if (rounding_fault_) return rounding_fault_;
    for (size_t i = 0; i < event.inputs.size(); ++i) {
      if (!event.inputs[i].is(event.given_inputs[i]) && !is_finite(event.inputs[i]) &&
          is_finite(event.given_inputs[i]))
        return fault_in(event, Pass::forward, input_name(event.op, i), event.inputs[i], event.given_inputs);
    }
    if (follows_mask || is_finite(worst_output(event))) return {};
    Fault fault = fault_in(event, Pass::forward, "output", worst_output(event), event.given_inputs);
    if (may_be_undefined(event.op, fault)) fault.cause = FaultCause::undefined;
    return fault;
  }

  void note_makers(const OpEvent& event) {
    std::vector<std::string>& makers = input_makers_[&event.call] = {};
    for (const Tensor& input : event.given_inputs)
      makers.push_back(input.defined() && !is_parameter(input) ? makers_[input.state().storage.get()] : "");
    const bool follows_input = event.op.precision() == PrecisionClass::as_is && !makers[0].empty();
    makers_[event.output.state().storage.get()] =
        follows_input || event.scope == nullptr ? makers[0] : event.scope->path();
  }

  void after_forward(const OpEvent& event) override {
    note_makers(event);
    std::optional<Origin> origin = inherited(event);
    if (!origin || origin->is_mask) {
      if (const auto fault = made_here(event, origin.has_value())) origin = {*fault, false, origins_.size()};
    }
    forward_faults_.erase(&event.call);
    if (!origin) return;
    // A mask that has made a NaN or plus infinity has done harm after all.
    origin->is_mask &= reduce_all(ops::Reducer::max, event.output) < HUGE_VALF;
    if (!origin->is_mask) forward_faults_[&event.call] = origin->fault;
    const auto blame = [&](const Tensor& output) {
      origin->kept = output;
      if (!is_finite(output)) origins_.try_emplace(output.state().storage.get(), *origin);
    };
    blame(event.output);
    std::ranges::for_each(event.more_outputs, blame);
  }

  void after_backward(const BackwardEvent& event) override {
    const auto spoilt = std::ranges::find_if_not(event.input_grads, is_finite);
    if (backward_fault_ || spoilt == event.input_grads.end()) return;
    if (const auto earlier = forward_faults_.find(&event.call); earlier != forward_faults_.end()) {
      backward_fault_ = earlier->second;
    } else if (rounding_fault_) {
      backward_fault_ = rounding_fault_;
    } else if (const Inputs given{&event.output_grad, 1}; !is_finite(event.output_grad)) {
      backward_fault_ = fault_in(event, Pass::backward, "output gradient", event.output_grad, given);
    } else {
      const auto input = spoilt - event.input_grads.begin();
      backward_fault_ =
          fault_in(event, Pass::backward, input_name(event.op, input) + " gradient", *spoilt, given);
      if (input_makers_.contains(&event.call))
        backward_fault_->input_layer = input_makers_[&event.call].at(input);
      if (may_be_undefined(event.op, *backward_fault_)) backward_fault_->cause = FaultCause::undefined;
    }
  }

  std::unordered_map<const void*, Origin> origins_;
  std::unordered_map<const Op*, Fault> forward_faults_;
  std::unordered_map<const void*, std::string> makers_;
  std::unordered_map<const Op*, std::vector<std::string>> input_makers_;
  std::optional<Fault> rounding_fault_, backward_fault_;
};

}  // namespace

std::string to_string(const Fault& fault) {
  const std::string place = !fault.layer           ? "outside the model"
                            : fault.layer->empty() ? "in the model's own forward()"
                                                   : "in " + *fault.layer;
  const char* value = fault.is_nan ? "NaN" : "an infinity";
  std::string event = concat(" arrives holding ", value, ", in ", fault.format);
  if (fault.cause == FaultCause::overflow) event = " overflows " + fault.format;
  if (fault.cause == FaultCause::undefined) event = concat(" becomes ", value, " in ", fault.format);
  return concat(place, " (", fault.op, ", ", pass_names[fault.pass], "), where the ", fault.tensor, event,
                "; the op's largest input is ", brief(fault.largest_input));
}

std::optional<Fault> find_fault(const std::function<Tensor()>& loss, double loss_scale) {
  FaultFinder finder;
  const ObserverGuard observing(finder);
  Tape tape;
  const Tensor value = loss();
  require_scalar_loss(value);
  if (!is_finite(value)) return finder.cause_of(value);
  const Tensor scale = ops::real_scalar(loss_scale, value.device());
  tape.backward_scaled(value, ops::reshape(scale, value.shape()), scale);
  return finder.backward_fault();
}

}  // namespace mantissa::amp
