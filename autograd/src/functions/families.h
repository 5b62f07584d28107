#pragma once

#include <utility>
#include <vector>

#include "mantissa/autograd/composite.h"
#include "mantissa/autograd/functions.h"

namespace mantissa::detail {

using Tensors = std::vector<Tensor>;
using OpList = std::vector<const OpDef*>;

// Each file in this folder lists its ops, for the registry.
OpList arithmetic_ops();
OpList unary_ops();
OpList comparison_ops();
OpList reduction_ops();
OpList shape_ops();
OpList product_ops();
OpList image_ops();
OpList softmax_ops();
OpList loss_ops();
OpList quantize_ops();
OpList attention_ops();
OpList normalization_ops();
OpList dropout_ops();
OpList embedding_ops();
OpList indexing_ops();

inline constexpr OpTraits keeps_integers{.integers = Integers::keep};
inline constexpr OpTraits floats_integers{.integers = Integers::to_float};
inline constexpr OpTraits is_product{.uses_rounder = true};
inline constexpr OpTraits exact{.kind = OpKind::exact, .integers = Integers::keep};

constexpr OpDef elementwise_def(std::string_view name, std::string_view onnx, PrecisionClass precision,
                                Integers integers) {
  return {name, precision, {Role::activation}, {.integers = integers, .onnx = onnx}};
}

/// The shape that all `inputs` stretch to.
inline Shape broadcast_shape(std::string_view op, Inputs inputs) {
  Shape shape;
  for (const Tensor& input : inputs) shape = broadcast_shapes(op, shape, input.shape());
  return shape;
}

/// `tensor`, or an undefined one: backward should not hold what it will not read.
inline Tensor only_if(bool needed, const Tensor& tensor) { return needed ? tensor : Tensor(); }

inline void check_probability(std::string_view op, double probability) {
  if (!(probability >= 0 && probability <= 1))
    throw Error(op, ": the probability of dropout must be from 0 to 1, but is ", probability);
}

/// Throws unless `bias` is absent or has one value for each of the weight's outputs.
inline void check_bias(std::string_view op, const Tensor& weight, const Tensor& bias) {
  if (bias.defined() && bias.shape() != Shape{weight.size(0)}) {
    throw Error(op, ": a weight of shape ", weight.shape(), " needs a bias of shape [", weight.size(0),
                "], but got ", bias.shape());
  }
}

}  // namespace mantissa::detail
