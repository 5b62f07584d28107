#pragma once

#include <utility>
#include <vector>

#include "mantissa/autograd/composite.h"
#include "mantissa/autograd/functions.h"

namespace mantissa::detail {

using Tensors = std::vector<Tensor>;
using OpList = std::vector<const OpDef*>;

// Each family lists its ops, for the registry.
OpList arithmetic_ops();
OpList unary_ops();
OpList comparison_ops();
OpList reduction_ops();
OpList shape_ops();
OpList product_ops();
OpList convolution_ops();
OpList pooling_ops();
OpList resampling_ops();
OpList einsum_ops();
OpList recurrent_ops();
OpList softmax_ops();
OpList loss_ops();
OpList quantize_ops();
OpList attention_ops();
OpList rotary_ops();
OpList linear_loss_ops();
OpList normalization_ops();
OpList dropout_ops();
OpList embedding_ops();
OpList indexing_ops();
OpList selection_ops();
OpList rearranging_ops();
OpList sampling_ops();
OpList activation_ops();
OpList cumsum_ops();
OpList group_norm_ops();
OpList pointwise_loss_ops();

inline constexpr OpTraits keeps_integers{.integers = Integers::keep};
inline constexpr OpTraits floats_integers{.integers = Integers::to_float};
inline constexpr OpTraits is_product{.uses_rounder = true};
inline constexpr OpTraits exact{.kind = OpKind::exact, .integers = Integers::keep};
inline constexpr OpTraits copies{.kind = OpKind::copy, .integers = Integers::keep};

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

/// The order that permutes axis `from` to the place `to`.
inline Axes moving_axis(int rank, int from, int to) {
  Axes order = Axes::iota(rank);
  order.erase(from);
  order.insert(to, from);
  return order;
}

/// `tensor`, or an undefined one: backward should not hold what it will not read.
inline Tensor only_if(bool needed, const Tensor& tensor) { return needed ? tensor : Tensor(); }

inline void check_probability(std::string_view op, double probability) {
  if (!(probability >= 0 && probability <= 1))
    throw Error(op, ": the probability of dropout must be from 0 to 1, but is ", probability);
}

inline void check_class_loss(std::string_view op, Reduction reduction, double smoothing) {
  if (reduction == Reduction::batchmean)
    throw Error(op, ": takes no batchmean; its mean is over the targets");
  if (!(smoothing >= 0 && smoothing <= 1))
    throw Error(op, ": the label smoothing must be from 0 to 1, but is ", smoothing);
}

inline void check_integers(std::string_view op, std::string_view what, const Tensor& tensor) {
  if (is_floating(tensor.dtype()) || tensor.dtype() == DType::boolean)
    throw Error(op, ": needs ", what, ", but got ", tensor.dtype());
}

/// Throws unless `part` broadcasts to `shape`, and leaves that as it is.
inline void check_broadcasts_to(std::string_view op, std::string_view what, const Tensor& part,
                                const Shape& shape) {
  if (part.defined() && broadcast_shapes(op, shape, part.shape()) != shape)
    throw Error(op, ": the ", what, " of shape ", part.shape(), " is larger than the input, of shape ",
                shape);
}

/// Throws unless `bias` is absent or has one value for each of the weight's outputs.
inline void check_bias(std::string_view op, const Tensor& weight, const Tensor& bias, int output_axis = 0) {
  if (bias.defined() && bias.shape() != Shape{weight.size(output_axis)}) {
    throw Error(op, ": a weight of shape ", weight.shape(), " needs a bias of shape [",
                weight.size(output_axis), "], but got ", bias.shape());
  }
}

}  // namespace mantissa::detail
