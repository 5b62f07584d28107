#include <cmath>
#include <numbers>

#include "onnx/mappings.h"

#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/resampling.h"

namespace mantissa::nn::exporting {
namespace {

/// Gelu itself came in opset 20.
Value gelu_of(Graph& graph, const Value& x) {
  const auto with = [&](const char* type, const Value& value, double number) {
    return graph.node(type, {value, graph.number(number, x.dtype)});
  };
  const Value erf = graph.node("Erf", {with("Div", x, std::numbers::sqrt2)});
  return graph.node("Mul", {with("Mul", x, 0.5), with("Add", erf, 1)});
}

Value gelu(Node& node) { return gelu_of(node.graph, promoted(node)[0]); }

Value activated(const Node& node, const Value& value) {
  return node.flag("relu") ? node.graph.node("Relu", {value}) : value;
}

Value linear(Node& node) {
  Graph& graph = node.graph;
  const bool is_transposed = node.flag("transposed");
  if (node.input_shape.size() == 2)
    return activated(node, graph.node("Gemm", node.inputs, {{"transB", int64_t{is_transposed ? 0 : 1}}}));
  const Value weight = is_transposed ? node.inputs[1] : graph.node("Transpose", {node.inputs[1]});
  const Value product = graph.node("MatMul", {node.inputs[0], weight});
  return activated(node,
                   node.inputs[2].name.empty() ? product : graph.node("Add", {product, node.inputs[2]}));
}

NodeAttributes window(const Node& node, NodeAttributes more = {}) {
  const Dims padding = node.list("padding");
  more.insert({{"kernel_shape", node.list("kernel")},
               {"strides", node.list("stride")},
               {"pads", Dims{padding[0], padding[1], padding[0], padding[1]}}});
  return more;
}

Value conv2d(Node& node) {
  return activated(
      node,
      node.graph.node("Conv", node.inputs,
                      window(node, {{"dilations", node.list("dilation")}, {"group", node.whole("groups")}})));
}

Value conv_transpose2d(Node& node) {
  return node.graph.node("ConvTranspose", node.inputs,
                         window(node, {{"dilations", node.list("dilation")},
                                       {"group", node.whole("groups")},
                                       {"output_padding", node.list("output_padding")}}));
}

Value interpolate(Node& node) {
  const std::string positions = node.flag("nearest")         ? "asymmetric"
                                : node.flag("align_corners") ? "align_corners"
                                                             : "half_pixel";
  const NodeAttributes attributes{{"mode", node.flag("nearest") ? "nearest" : "linear"},
                                  {"nearest_mode", "floor"},
                                  {"coordinate_transformation_mode", positions}};
  // A factor that was rounded down could lose a whole row.
  const auto factor = [&](const char* name) {
    const float rounded = node.real(name);
    return rounded < std::get<double>(node.attribute(name)) ? std::nextafter(rounded, INFINITY) : rounded;
  };
  const std::vector<float> scales{1, 1, factor("height_factor"), factor("width_factor")};
  if (scales[2] == 0)
    return node.graph.node("Resize", {node.inputs[0], {}, {}, node.output_shape()}, attributes);
  return node.graph.node("Resize", {node.inputs[0], {}, node.graph.constant(Tensor::from(scales))},
                         attributes);
}

/// Windows of unequal sizes become products with constant matrices.
Value adaptive_avg_pool2d(Node& node) {
  Graph& graph = node.graph;
  const Dims to = node.list("to");
  if (to == Dims{1, 1}) return graph.node("GlobalAveragePool", node.inputs);
  const Dims from = node.list("from"), kernel{from[0] / to[0], from[1] / to[1]};
  if (from[0] % to[0] == 0 && from[1] % to[1] == 0)
    return graph.node("AveragePool", node.inputs, {{"kernel_shape", kernel}, {"strides", kernel}});
  const auto pooled_identity = [&](int64_t size, int64_t rows, int64_t columns) {
    constexpr auto area = ops::AxisResampling::Rule::area;
    const Tensor pooled = ops::resample(ops::reshape(eye(size), {1, 1, size, size}),
                                        {{size, rows, area}, {size, columns, area}});
    return graph.cast(graph.constant(pooled), node.dtype);
  };
  const Value shorter = graph.node("MatMul", {pooled_identity(from[0], to[0], from[0]), node.inputs[0]});
  return graph.node("MatMul", {shorter, pooled_identity(from[1], from[1], to[1])});
}

Value max_pool2d(Node& node) { return node.graph.node("MaxPool", node.inputs, window(node)); }
Value avg_pool2d(Node& node) {
  return node.graph.node("AveragePool", node.inputs, window(node, {{"count_include_pad", int64_t{1}}}));
}

Value norm(Node& node, const std::string& type, NodeAttributes attributes) {
  std::vector<Value> inputs = promoted(node, DType::f32);
  if (inputs[1].name.empty()) inputs[1] = node.graph.constant(ones(node.list("shape")));
  if (inputs[2].name.empty()) inputs[2] = node.graph.constant(zeros(node.list("shape")));
  attributes["epsilon"] = node.real("eps");
  const Value result = node.graph.node(type, inputs, attributes);
  return node.flag("gelu") ? gelu_of(node.graph, result) : activated(node, result);
}

Value layer_norm(Node& node) {
  return norm(node, "LayerNormalization", {{"axis", int64_t{-node.list("shape").size()}}});
}

Value batch_norm(Node& node) {
  if (node.flag("measures")) throw Error("it uses the batch's own statistics, even in eval()");
  return norm(node, "BatchNormalization", {});
}

Value embedding(Node& node) {
  return node.graph.node("Gather", {node.inputs[1], node.graph.cast(node.inputs[0], DType::i64)});
}

Value causal_mask(Graph& graph, const Value& scores) {
  const Value shape = graph.node("Shape", {scores}, DType::i64);
  const auto size = [&](int axis) { return graph.node("Gather", {shape, graph.number(axis, DType::i64)}); };
  const Value keys = size(-1);
  const auto times_from = [&](const Value& first) {
    return graph.node("Range", {first, keys, graph.number(1, DType::i64)});
  };
  const Value query_times =
      graph.node("Unsqueeze", {times_from(graph.node("Sub", {keys, size(-2)})), graph.integers({1})});
  return graph.node("LessOrEqual", {times_from(graph.number(0, DType::i64)), query_times}, DType::boolean);
}

Value for_each_query_head(Node& node, const Value& shared) {
  const int64_t group = node.whole("group"), axis = node.input_shape.size() - 3;
  if (group == 1) return shared;
  std::vector<int64_t> heads(node.input_shape[axis]);
  for (int64_t head = 0; head < std::ssize(heads); ++head) heads[head] = head / group;
  return node.graph.node("Gather", {shared, node.graph.constant(Tensor::from(heads))}, {{"axis", axis}});
}

Value attention(Node& node) {
  if (node.real("dropout") != 0) throw Error("it drops weights, even in eval()");
  Graph& graph = node.graph;
  const int rank = node.input_shape.size();
  Axes order = Axes::iota(rank);
  std::swap(order[rank - 1], order[rank - 2]);
  // Scaled first, which keeps fp16 scores further from overflow.
  const Value query = graph.node("Mul", {node.inputs[0], graph.number(node.real("scale"), node.dtype)});
  const Value key = for_each_query_head(node, node.inputs[1]),
              value = for_each_query_head(node, node.inputs[2]);
  Value scores = graph.cast(graph.node("MatMul", {query, graph.node("Transpose", {key}, {{"perm", order}})}),
                            DType::f32);
  Value visible = node.inputs[3];
  const auto require = [&](const Value& holds) {
    visible = visible.name.empty() ? holds : graph.node("And", {visible, holds});
  };
  if (const Value& bias = node.inputs[4]; !bias.name.empty()) {
    scores = graph.node("Add", {scores, bias});
    require(graph.node("Greater", {bias, graph.number(-HUGE_VAL, DType::f32)}, DType::boolean));
  }
  if (node.flag("causal")) require(causal_mask(graph, scores));
  const auto masked = [&](const Value& shown, double hidden) {
    return visible.name.empty()
               ? shown
               : graph.node("Where", {visible, shown, graph.number(hidden, DType::f32)}, DType::f32);
  };
  const Value weights = masked(graph.node("Softmax", {masked(scores, -HUGE_VAL)}), 0);
  return graph.node("MatMul", {graph.cast(weights, node.dtype), value});
}

}  // namespace

const MappingTable& layer_mappings() {
  // clang-format off
  static const MappingTable table{
      {"linear", linear}, {"attention", attention}, {"embedding", embedding}, {"gelu", gelu},
      {"conv1d", conv2d}, {"conv2d", conv2d}, {"conv_transpose2d", conv_transpose2d},
      {"max_pool2d", max_pool2d}, {"avg_pool2d", avg_pool2d}, {"adaptive_avg_pool2d", adaptive_avg_pool2d},
      {"interpolate", interpolate}, {"layer_norm", layer_norm}, {"batch_norm", batch_norm}};
  // clang-format on
  return table;
}

}  // namespace mantissa::nn::exporting
