#pragma once

#include <utility>

#include "mantissa/autograd/op.h"
#include "mantissa/core/view.h"

// The operands of a layer's three products. Input 0 is its input and input 1 its weight. Each tensor serves
// two products, and is rounded again for the second, from its wide values, only if that would differ.

namespace mantissa::detail {

using OperandPair = std::pair<ops::Quantized, ops::Quantized>;

inline constexpr Factor sums_last_axis{{-1}};
inline constexpr Factor sums_rows{{-2, -1}};

inline Tensor transposed(const Tensor& matrices) { return view::transpose(matrices, -2, -1); }
inline ops::Quantized transposed(const ops::Quantized& matrices) {
  return {transposed(matrices.values), matrices.scale};
}

inline Tensor multiply(const ops::Quantized& a, const ops::Quantized& b, DType dtype, const Tensor& bias = {},
                       Activation activation = Activation::none) {
  return ops::matmul(a.values, b.values, dtype, {bias, activation, a.scale, b.scale});
}

/// Also saves four tensors, which must be the op's first.
inline OperandPair forward_operands(Forward& call, const Tensor& input, const Tensor& weight,
                                    const Factor& input_factor, const Factor& weight_factor) {
  const Rounder& rounder = call.rounder();
  const auto prepare = [&](Site site, const Tensor& wide, const Factor& factor, Site later,
                           bool is_needed_later) {
    ops::Quantized rounded = rounder.operand(site, wide, factor);
    if (!is_needed_later) {
      call.save({Tensor(), Tensor()});
    } else if (rounder.is_shared(site, later)) {
      call.save({rounded.values, rounded.scale});
    } else {
      call.save({wide, Tensor()});
    }
    return rounded;
  };
  return {
      prepare(Site::forward_input, input, input_factor, Site::weight_gradient_input, call.needs_grad(1)),
      prepare(Site::forward_weight, weight, weight_factor, Site::input_gradient_weight, call.needs_grad(0))};
}

class GradientOperands {
 public:
  GradientOperands(const Backward& call, const Tensor& grad)
      : call_(call), rounder_(call.rounder()), grad_(grad) {}

  /// The output's gradient and the weight.
  OperandPair for_input(const Factor& grad_factor, const Factor& weight_factor) {
    rounded_grad_ = rounder_.operand(Site::input_gradient_grad, grad_, grad_factor);
    return {rounded_grad_, saved(2, Site::forward_weight, Site::input_gradient_weight, weight_factor)};
  }

  /// The output's gradient and the input.
  OperandPair for_weight(const Factor& factor) const {
    const bool has_grad = rounded_grad_.values.defined() &&
                          rounder_.is_shared(Site::input_gradient_grad, Site::weight_gradient_grad);
    return {has_grad ? rounded_grad_ : rounder_.operand(Site::weight_gradient_grad, grad_, factor),
            saved(0, Site::forward_input, Site::weight_gradient_input, factor)};
  }

 private:
  ops::Quantized saved(size_t index, Site first, Site second, const Factor& factor) const {
    if (rounder_.is_shared(first, second)) return {call_.saved(index), call_.saved(index + 1)};
    return rounder_.operand(second, call_.saved(index), factor);
  }

  const Backward& call_;
  const Rounder& rounder_;
  const Tensor& grad_;
  ops::Quantized rounded_grad_;
};

}  // namespace mantissa::detail
