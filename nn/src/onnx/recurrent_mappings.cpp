#include "onnx/mappings.h"

#include "mantissa/ops/creation.h"

namespace mantissa::nn::exporting {
namespace {

/// `gate_order` says which of our gates comes at each of ONNX's places.
Value recurrence(Node& node, const std::string& type, const Dims& gate_order, NodeAttributes attributes) {
  Graph& graph = node.graph;
  const int64_t width = node.whole("width");
  std::vector<int64_t> rows;
  for (const int64_t gate : gate_order) {
    for (int64_t unit = 0; unit < width; ++unit) rows.push_back(gate * width + unit);
  }
  const Value places = graph.constant(Tensor::from(rows));
  const auto reordered = [&](size_t input) {
    const Value& given = node.inputs[input];
    return graph.cast(given.name.empty() ? graph.constant(zeros({std::ssize(rows)}))
                                         : graph.node("Gather", {given, places}),
                      node.dtype);
  };
  const auto in_one_direction = [&](const Value& value) {
    return value.name.empty() ? value
                              : graph.node("Unsqueeze", {graph.cast(value, node.dtype), graph.integers({0})});
  };
  const Value biases = graph.node("Concat", {reordered(3), reordered(4)}, {{"axis", int64_t{0}}});
  attributes.insert({{"hidden_size", width}, {"direction", node.flag("reverse") ? "reverse" : "forward"}});
  const std::vector<Value> outputs =
      graph.node_with_outputs(type,
                              {node.inputs[0], in_one_direction(reordered(1)), in_one_direction(reordered(2)),
                               in_one_direction(biases), graph.cast(node.inputs[7], DType::i32),
                               in_one_direction(node.inputs[5]), in_one_direction(node.inputs[6])},
                              std::vector(type == "LSTM" ? 3 : 2, node.dtype), attributes);
  for (size_t i = 1; i < outputs.size(); ++i)
    node.more_outputs.push_back(graph.node("Squeeze", {outputs[i], graph.integers({0})}));
  return graph.node("Squeeze", {outputs[0], graph.integers({1})});
}

}  // namespace

const MappingTable& recurrent_mappings() {
  static const MappingTable table{
      {"lstm",
       [](Node& node) {
         return recurrence(node, "LSTM", {0, 3, 1, 2}, {});
       }},
      {"gru", [](Node& node) {
         return recurrence(node, "GRU", {1, 0, 2}, {{"linear_before_reset", int64_t{1}}});
       }}};
  return table;
}

}  // namespace mantissa::nn::exporting
