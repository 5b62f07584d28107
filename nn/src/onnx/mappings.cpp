#include "onnx/mappings.h"

#include <cmath>

namespace mantissa::nn::exporting {
namespace {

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

Value first_in_order(Node& node, const Value& count) {
  const Value x = promoted(node)[0];
  const std::vector<Value> sorted = node.graph.node_with_outputs(
      "TopK", {x, count}, {x.dtype, DType::i64},
      {{"axis", node.whole("axis")}, {"largest", int64_t{node.flag("descending") ? 1 : 0}}});
  node.more_outputs = {sorted[1]};
  return sorted[0];
}

Value sort(Node& node) {
  const int64_t axis = node.whole("axis");
  return first_in_order(
      node, node.graph.node("Shape", node.inputs, DType::i64, {{"start", axis}, {"end", axis + 1}}));
}

Value topk(Node& node) {
  if (std::get<int64_t>(node.attributes.at("k")) == 0) throw Error("ONNX needs a k of at least 1");
  return first_in_order(node, node.size("k"));
}

Value cumsum(Node& node) {
  return node.graph.node(
      "CumSum", {promoted(node)[0], node.graph.number(static_cast<double>(node.whole("axis")), DType::i64)});
}

/// ONNX has these for floats alone, and whole numbers need none.
Mapping rounding(const std::string& type) {
  return [type](Node& node) {
    return is_floating(node.dtype) ? node.graph.node(type, node.inputs) : same(node);
  };
}

/// The cut is worked out in the file, as a dynamic axis may be shorter than the shift.
Value roll(Node& node) {
  Graph& graph = node.graph;
  const Dims shifts = node.list("shifts"), axes = node.list("axes");
  Value x = node.inputs[0];
  for (int i = 0; i < axes.size(); ++i) {
    const Value size = graph.node("Shape", {x}, DType::i64, {{"start", axes[i]}, {"end", axes[i] + 1}});
    const Value cut =
        graph.node("Mod", {graph.integers({-shifts[i]}), graph.node("Max", {size, graph.integers({1})})});
    const auto part = [&](const Value& start, const Value& stop) {
      return graph.node("Slice", {x, start, stop, graph.integers({axes[i]})});
    };
    x = graph.node("Concat", {part(cut, size), part(graph.integers({0}), cut)}, {{"axis", axes[i]}});
  }
  return x;
}

Value with_number(Graph& graph, const std::string& type, const Value& x, double number) {
  return graph.node(type, {x, graph.number(number, x.dtype)});
}

/// ONNX has neither expm1 nor log1p, whose plain forms cancel near zero.
Value by_size(Graph& graph, const Value& x, const Value& half_near_zero, const Value& plain) {
  const Value is_small =
      graph.node("Less", {graph.node("Abs", {x}), graph.number(0.5, x.dtype)}, DType::boolean);
  return graph.node("Where", {is_small, with_number(graph, "Mul", half_near_zero, 2), plain}, x.dtype);
}

Value expm1(Node& node) {
  Graph& graph = node.graph;
  const Value x = promoted(node, DType::f32)[0], half = with_number(graph, "Mul", x, 0.5);
  return by_size(graph, x, graph.node("Mul", {graph.node("Sinh", {half}), graph.node("Exp", {half})}),
                 with_number(graph, "Sub", graph.node("Exp", {x}), 1));
}

Value log1p(Node& node) {
  Graph& graph = node.graph;
  const Value x = promoted(node, DType::f32)[0];
  return by_size(graph, x, graph.node("Atanh", {graph.node("Div", {x, with_number(graph, "Add", x, 2)})}),
                 graph.node("Log", {with_number(graph, "Add", x, 1)}));
}

Value rsqrt(Node& node) { return node.graph.node("Reciprocal", {node.graph.node("Sqrt", promoted(node))}); }

/// On floats, Mod has the dividend's sign.
Value remainder(Node& node) {
  Graph& graph = node.graph;
  const std::vector<Value> operands = promoted(node);
  if (!is_floating(operands[0].dtype)) return graph.node("Mod", operands);
  const Value rest = graph.node("Mod", operands, {{"fmod", int64_t{1}}});
  const Value signs = graph.node("Mul", {graph.node("Sign", {rest}), operands[1]});
  const Value differ = graph.node("Less", {signs, graph.number(0, rest.dtype)}, DType::boolean);
  return graph.node("Where", {differ, graph.node("Add", {rest, operands[1]}), rest}, rest.dtype);
}

Value softplus(Node& node) {
  Graph& graph = node.graph;
  const Value x = promoted(node)[0], beta = graph.number(node.real("beta"), x.dtype);
  const Value scaled = graph.node("Mul", {x, beta});
  const Value is_linear =
      graph.node("Greater", {scaled, graph.number(node.real("threshold"), x.dtype)}, DType::boolean);
  return graph.node("Where", {is_linear, x, graph.node("Div", {graph.node("Softplus", {scaled}), beta})},
                    x.dtype);
}

}  // namespace

std::vector<Value> promoted(const Node& node, DType least, size_t first) {
  std::vector<Value> values(node.inputs.begin() + static_cast<int>(first), node.inputs.end());
  DType common = promote(least, node.dtype);
  for (const Value& value : values) common = value.name.empty() ? common : promote(common, value.dtype);
  for (Value& value : values) value = node.graph.cast(value, common);
  return values;
}

Mapping mapping_of(const OpDef& op) {
  // clang-format off
  static const MappingTable table{
      {"where", where}, {"scatter_add", scatter_add}, {"sort", sort}, {"topk", topk}, {"cumsum", cumsum},
      {"expm1", expm1}, {"log1p", log1p}, {"rsqrt", rsqrt}, {"remainder", remainder}, {"softplus", softplus},
      {"floor", rounding("Floor")}, {"ceil", rounding("Ceil")}, {"round", rounding("Round")},
      {"roll", roll}, {"prod", reduction("ReduceProd")},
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
  for (const MappingTable* mappings : {&table, &layer_mappings(), &recurrent_mappings()}) {
    if (mappings->contains(op.name()) && is_built_in(op)) return mappings->at(op.name());
  }
  return op.onnx().empty() ? Mapping() : direct;
}

}  // namespace mantissa::nn::exporting
