#include "onnx/mappings.h"

#include <cmath>
#include <numbers>

#include "mantissa/ops/creation.h"

namespace mantissa::nn::exporting {
namespace {

/// The inputs from `first` on, in one dtype. That is f32 if one is a C++ number or a norm's state, as in our
/// kernels.
std::vector<Value> promoted(const Node& node, DType least = DType::i32, size_t first = 0) {
  std::vector<Value> values(node.inputs.begin() + static_cast<int>(first), node.inputs.end());
  DType common = promote(least, node.dtype);
  for (const Value& value : values) common = value.name.empty() ? common : promote(common, value.dtype);
  for (Value& value : values) value = node.graph.cast(value, common);
  return values;
}

/// For an op whose definition names an ONNX operator.
Value direct_in(DType least, Node& node) {
  std::vector<Value> inputs = node.inputs;
  DType common = promote(least, node.dtype);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.op.is_operand(i) && !inputs[i].name.empty()) common = promote(common, inputs[i].dtype);
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = node.graph.cast(inputs[i], node.op.role(i) == Role::index ? DType::i64 : common);
  NodeAttributes attributes;
  for (const auto& entry : node.attributes) {
    const auto write = [&]<class T>(const T& value) {
      using Written = std::conditional_t<std::is_same_v<T, bool>, int64_t,
                                         std::conditional_t<std::is_same_v<T, double>, float, T>>;
      attributes[entry.first] = static_cast<Written>(value);
    };
    std::visit(write, node.attribute(entry.first));
  }
  return node.graph.node(std::string(node.op.onnx()), inputs, common, attributes);
}

Value direct(Node& node) { return direct_in(DType::i32, node); }

/// Its sums are in f32, as ours are.
Value scatter_add(Node& node) { return direct_in(is_floating(node.dtype) ? DType::f32 : DType::i32, node); }

Mapping comparison(const std::string& type) {
  return [type](Node& node) { return node.graph.node(type, promoted(node), DType::boolean); };
}

Mapping logical(const std::string& type) {
  return [type](Node& node) {
    for (Value& input : node.inputs) input = node.graph.cast(input, DType::boolean);
    return node.graph.node(type, node.inputs);
  };
}

Value same(Node& node) { return node.inputs[0]; }

Value not_equal(Node& node) { return node.graph.node("Not", {comparison("Equal")(node)}); }

Value is_finite(Node& node) {
  Graph& graph = node.graph;
  return graph.node("Less",
                    {graph.node("Abs", promoted(node, DType::f32)), graph.number(INFINITY, DType::f32)},
                    DType::boolean);
}

Value where(Node& node) {
  const std::vector<Value> choices = promoted(node, DType::i32, 1);
  return node.graph.node("Where", {node.inputs[0], choices[0], choices[1]}, choices[0].dtype);
}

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
  if (node.input_shape.size() == 2)
    return activated(node, graph.node("Gemm", node.inputs, {{"transB", int64_t{1}}}));
  const Value product = graph.node("MatMul", {node.inputs[0], graph.node("Transpose", {node.inputs[1]})});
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

Value attention(Node& node) {
  if (node.real("dropout") != 0) throw Error("it drops weights, even in eval()");
  Graph& graph = node.graph;
  const int rank = node.input_shape.size();
  Axes order = Axes::iota(rank);
  std::swap(order[rank - 1], order[rank - 2]);
  // Scaled first, which keeps fp16 scores further from overflow.
  const Value query = graph.node("Mul", {node.inputs[0], graph.number(node.real("scale"), node.dtype)});
  Value scores =
      graph.cast(graph.node("MatMul", {query, graph.node("Transpose", {node.inputs[1]}, {{"perm", order}})}),
                 DType::f32);
  Value visible = node.inputs[3];
  if (node.flag("causal")) {
    const Value earlier = causal_mask(graph, scores);
    visible = visible.name.empty() ? earlier : graph.node("And", {visible, earlier});
  }
  const auto masked = [&](const Value& value, double hidden) {
    return visible.name.empty()
               ? value
               : graph.node("Where", {visible, value, graph.number(hidden, DType::f32)}, DType::f32);
  };
  const Value weights = masked(graph.node("Softmax", {masked(scores, -HUGE_VAL)}), 0);
  return graph.node("MatMul", {graph.cast(weights, node.dtype), node.inputs[2]});
}

Value reduce(const Node& node, const std::string& type, Value x, bool keepdim) {
  Axes axes = node.list("axes");
  // To ONNX, no axes means all of them.
  if (axes.empty()) {
    x = node.graph.node("Unsqueeze", {x, node.graph.integers({0})});
    axes = {0};
    keepdim = false;
  }
  const NodeAttributes::value_type keeps{"keepdims", int64_t{keepdim ? 1 : 0}};
  return type == "ReduceSum" ? node.graph.node(type, {x, node.graph.integers(axes)}, {keeps})
                             : node.graph.node(type, {x}, {keeps, {"axes", axes}});
}

Mapping reduction(const std::string& type) {
  return [type](Node& node) { return reduce(node, type, promoted(node)[0], node.flag("keepdim")); };
}

Value reshape(const Node& node, const Value& x) {
  return node.graph.node("Reshape", {x, node.output_shape()}, {{"allowzero", int64_t{1}}});
}

/// ONNX takes one axis, so the reduced ones are moved last and merged.
Mapping place_of_extreme(const std::string& type) {
  return [type](Node& node) {
    const Axes reduced = node.list("axes");
    Axes order;
    for (const int64_t axis : Axes::iota(node.input_shape.size())) {
      if (!reduced.contains(axis)) order.push_back(axis);
    }
    const int64_t kept = order.size();
    for (const int64_t axis : reduced) order.push_back(axis);
    const Value moved =
        order.empty() ? promoted(node)[0] : node.graph.node("Transpose", promoted(node), {{"perm", order}});
    return reshape(node, node.graph.node(type, {node.graph.node("Flatten", {moved}, {{"axis", kept}})},
                                         DType::i64, {{"axis", int64_t{1}}}));
  };
}

Value permute(Node& node) {
  const Axes order = resolve_axes("permute", node.list("order"), node.input_shape.size());
  return order.empty() ? same(node) : node.graph.node("Transpose", node.inputs, {{"perm", order}});
}

Value slice(Node& node) {
  return node.graph.node(
      "Slice", {node.inputs[0], node.size("start"), node.size("stop"), node.size("axis"), node.size("step")});
}

Value sort(Node& node) {
  const int64_t axis = node.whole("axis");
  const Value x = promoted(node)[0];
  const Value length = node.graph.node("Shape", {x}, DType::i64, {{"start", axis}, {"end", axis + 1}});
  const std::vector<Value> sorted =
      node.graph.node_with_outputs("TopK", {x, length}, {x.dtype, DType::i64},
                                   {{"axis", axis}, {"largest", int64_t{node.flag("descending") ? 1 : 0}}});
  node.more_outputs = {sorted[1]};
  return sorted[0];
}

}  // namespace

Mapping mapping_of(const OpDef& op) {
  // clang-format off
  static const std::map<std::string_view, Mapping> table{
      {"linear", linear}, {"conv2d", conv2d}, {"attention", attention},
      {"max_pool2d", max_pool2d}, {"avg_pool2d", avg_pool2d},
      {"layer_norm", layer_norm}, {"batch_norm", batch_norm}, {"embedding", embedding},
      {"where", where}, {"gelu", gelu}, {"scatter_add", scatter_add}, {"sort", sort},
      {"sum", reduction("ReduceSum")}, {"mean", reduction("ReduceMean")}, {"norm", reduction("ReduceL2")},
      {"amax", reduction("ReduceMax")}, {"amin", reduction("ReduceMin")},
      {"argmax", place_of_extreme("ArgMax")}, {"argmin", place_of_extreme("ArgMin")},
      {"eq", comparison("Equal")}, {"ne", not_equal}, {"lt", comparison("Less")},
      {"le", comparison("LessOrEqual")}, {"gt", comparison("Greater")}, {"ge", comparison("GreaterOrEqual")},
      {"logical_and", logical("And")}, {"logical_or", logical("Or")}, {"logical_not", logical("Not")},
      {"isfinite", is_finite},
      {"permute", permute}, {"slice", slice},
      {"reshape", [](Node& node) { return reshape(node, node.inputs[0]); }},
      {"broadcast_to", [](Node& node) { return node.graph.node("Expand", {node.inputs[0], node.output_shape()}); }},
      {"cast", same}, {"to_device", same}, {"clone", same}};
  // clang-format on
  const auto found = table.find(op.name());
  if (found != table.end()) return found->second;
  return op.onnx().empty() ? Mapping() : direct;
}

}  // namespace mantissa::nn::exporting
