#include <algorithm>

#include "mantissa/amp/plan.h"
#include "mantissa/amp/policy.h"

namespace mantissa::amp {
namespace {

using enum Site;

std::string format_at(const PlannedOp& op, Site site) {
  const std::optional<Quantizer> quantizer = op.rounding ? (*op.rounding)[site] : std::nullopt;
  return quantizer ? to_string(*quantizer) : format_name(op.output_dtype);
}

std::string inputs_of(const PlannedOp& op) {
  std::vector<std::string> inputs;
  for (const DType dtype : op.input_dtypes) {
    const size_t i = inputs.size();
    const size_t rounded = op.op == "attention" ? 3 : op.op == "layer_norm" ? 1 : 2;
    if (op.rounding && i < rounded) {
      inputs.push_back(format_at(op, op.is_product && i > 0 ? forward_weight : forward_input));
    } else {
      inputs.push_back(op.tf32 && i < 2 ? "tf32" : format_name(dtype));
    }
  }
  return join(inputs);
}

std::string backward_of(const PlannedOp& op, Site grad, Site other, Site result) {
  if (!op.rounding) return "";
  const std::string rounded = (*op.rounding)[result] ? " -> " + format_at(op, result) : "";
  return format_at(op, grad) + (op.is_product ? " x " + format_at(op, other) : "") + rounded;
}

}  // namespace

Table plan_table(const std::vector<PlannedOp>& plan) {
  const bool has_recipe =
      std::ranges::any_of(plan, [](const PlannedOp& op) { return op.rounding.has_value(); });
  Table rows{{"layer", "op", "inputs", "output", "shape", "kernel"}};
  if (has_recipe) rows.back().insert(rows.back().end(), {"input gradient", "weight gradient"});
  for (const PlannedOp& op : plan) {
    std::vector<std::string> kernel;
    if (!op.kernel.empty()) kernel.push_back(op.kernel);
    if (op.emulated || op.rounding) kernel.emplace_back(op.emulated ? "emulated" : "native");
    rows.push_back({op.layer.empty() ? "-" : op.layer, op.op, inputs_of(op), format_at(op, forward_output),
                    to_string(op.output_shape), join(kernel)});
    if (!op.rounding) continue;
    rows.back().push_back(backward_of(op, input_gradient_grad, input_gradient_weight, input_gradient_result));
    if (!op.is_product) continue;
    rows.back().push_back(
        backward_of(op, weight_gradient_grad, weight_gradient_input, weight_gradient_result) +
        (op.rounding->hadamard ? ", rotated" : ""));
  }
  return rows;
}

}  // namespace mantissa::amp
