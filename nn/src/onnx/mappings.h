#pragma once

#include <functional>

#include "onnx/graph.h"

#include "mantissa/autograd/op.h"

namespace mantissa::nn::exporting {

/// One traced op, as its mapping sees it. Shapes and attributes are those of the first trace.
struct Node {
  Graph& graph;
  std::vector<Value> inputs;  ///< After the policy's casts.
  Shape input_shape;          ///< That of the first input.
  DType dtype;                ///< The output's.
  const OpDef& op;
  const Attributes& attributes;
  /// An attribute that must be the same at all sizes.
  std::function<Attribute(const std::string& name)> attribute;
  /// A whole-number attribute, and the output's shape, as i64 vectors that follow the dynamic axes.
  std::function<Value(const std::string& name)> size;
  std::function<Value()> output_shape;
  std::vector<Value> more_outputs;  ///< For the mapping of an op with several to fill in.

  Dims list(const std::string& name) const { return std::get<Dims>(attribute(name)); }
  int64_t whole(const std::string& name) const { return std::get<int64_t>(attribute(name)); }
  bool flag(const std::string& name) const { return std::get<bool>(attribute(name)); }
  float real(const std::string& name) const { return static_cast<float>(std::get<double>(attribute(name))); }
};

/// Adds the op's nodes, and gives its result in any dtype. It throws an Error for a use that ONNX cannot
/// express.
using Mapping = std::function<Value(Node& node)>;

/// Empty if the op has none. A composite without one is exported as its body.
Mapping mapping_of(const OpDef& op);

// For the files that hold the mappings.

using MappingTable = std::map<std::string_view, Mapping>;

const MappingTable& layer_mappings();
const MappingTable& recurrent_mappings();

/// The inputs from `first` on, in one dtype. That is f32 if one is a C++ number or a norm's state, as in our
/// kernels.
std::vector<Value> promoted(const Node& node, DType least = DType::i32, size_t first = 0);

}  // namespace mantissa::nn::exporting
