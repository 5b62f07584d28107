#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "mantissa/core/tensor.h"

namespace mantissa::nn::exporting {

/// A tensor in the graph. Its name is empty for an absent input.
struct Value {
  std::string name;
  DType dtype = DType::f32;
  Tensor number;  ///< Defined for a constant of rank 0, which can be converted without a node.
};

using NodeAttributes = std::map<std::string, std::variant<int64_t, float, std::string, Dims>>;
/// A size, or the name of one that is left open.
using Dimension = std::variant<int64_t, std::string>;

/// An ONNX model being written. Only its source sees the encoding.
class Graph {
 public:
  Graph();
  ~Graph();

  Value input(const std::string& name, DType dtype, const std::vector<Dimension>& shape);
  void output(const std::string& name, const Value& value, const std::vector<Dimension>& shape);
  Value constant(const Tensor& values, const std::string& name = "");
  Value integers(const Dims& values);
  Value number(double value, DType dtype);

  /// The result has the dtype of the first input, unless another is given.
  Value node(const std::string& type, const std::vector<Value>& inputs,
             const NodeAttributes& attributes = {});
  Value node(const std::string& type, const std::vector<Value>& inputs, DType dtype,
             const NodeAttributes& attributes = {});
  /// A node with an output of each of these dtypes.
  std::vector<Value> node_with_outputs(const std::string& type, const std::vector<Value>& inputs,
                                       const std::vector<DType>& dtypes, const NodeAttributes& attributes);
  /// `value` itself if it is absent or has this dtype.
  Value cast(const Value& value, DType dtype);

  /// Later nodes are named after this layer.
  void enter(const std::string& layer);
  /// Ends the graph.
  void save(const std::filesystem::path& path, const std::map<std::string, std::string>& metadata);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mantissa::nn::exporting
