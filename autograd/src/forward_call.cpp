#include "forward_call.h"

#include <algorithm>

#include "parameter_state.h"

#include "mantissa/ops/elementwise.h"

namespace mantissa {
namespace detail {
namespace {

Tensor in_dtype(const Tensor& input, DType dtype) {
  const auto& parameter = input.state().lineage.parameter;
  return parameter && is_16_bit(dtype) ? parameter->working_copy(input, dtype) : ops::cast(input, dtype);
}

/// Empty if no input needs a cast.
std::vector<Tensor> cast_inputs(const OpDef& op, Inputs inputs, DType operand_dtype, const Rounder& rounder) {
  std::vector<Tensor> cast;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    if (!may_be_cast(op, inputs, i)) continue;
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

}  // namespace

ForwardResult run_forward(Op& op, Inputs inputs, DType dtype, const Rounder& rounder, Entry* entry) {
  ForwardResult result{cast_inputs(op.def(), inputs, dtype, rounder)};
  Forward call(result.cast_inputs.empty() ? inputs : result.cast_inputs, dtype, rounder, entry,
               result.more_outputs);
  result.output = op.forward(call);
  int index = 0;
  const auto finish = [&](Tensor& output) {
    for (size_t i = 0; entry != nullptr && i < entry->saved.size(); ++i) {
      if (entry->saved[i].tensor.is(output)) entry->saved[i].output = index;
    }
    ++index;
    if (!op.def().uses_rounder() && rounder.rounds(Site::forward_output) && is_floating(output.dtype()))
      output = rounder.rounded_in(output.dtype(), Site::forward_output, output);
    // An op may return one of its inputs, whose history must stay its own.
    if (!output.is_sole_owner()) output = output.detach();
    output.state().lineage = {};
  };
  finish(result.output);
  for (Tensor& output : result.more_outputs) finish(output);
  return result;
}

}  // namespace detail

bool Forward::needs_grad(size_t input) const {
  return entry_ != nullptr && entry_->sources.at(input).needs_grad();
}

void Forward::save(std::initializer_list<Tensor> tensors) {
  if (entry_ == nullptr) return;
  entry_->saved.reserve(entry_->saved.size() + tensors.size());
  for (const Tensor& tensor : tensors) {
    detail::SavedTensor& saved = entry_->saved.emplace_back(detail::SavedTensor{tensor});
    const auto same = std::ranges::find_if(inputs_, [&](const Tensor& input) { return input.is(tensor); });
    if (same != inputs_.end()) saved.input = static_cast<int>(same - inputs_.begin());
  }
}

void Forward::replace_saved(size_t index, const Tensor& tensor) {
  if (entry_ == nullptr) return;
  if (index >= entry_->saved.size()) throw Error("replace_saved: forward saved no tensor number ", index);
  entry_->saved[index] = {.tensor = tensor, .input = entry_->saved[index].input};
}

}  // namespace mantissa
