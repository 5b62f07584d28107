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
  /// An attribute that must be the same at all sizes.
  std::function<Attributes::mapped_type(const std::string& name)> attribute;
  /// One number of a list of attributes, and the output's shape, as i64 vectors that follow the dynamic axes.
  std::function<Value(const std::string& name, int index)> size;
  std::function<Value()> output_shape;

  Dims list(const std::string& name) const { return std::get<Dims>(attribute(name)); }
  int64_t whole(const std::string& name) const { return list(name)[0]; }
  float real(const std::string& name) const { return static_cast<float>(std::get<double>(attribute(name))); }
};

/// Adds the op's nodes, and gives its result in any dtype. It throws an Error for a use that ONNX cannot
/// express.
using Mapping = std::function<Value(Node& node)>;

const std::map<std::string, Mapping>& mappings();

}  // namespace mantissa::nn::exporting
