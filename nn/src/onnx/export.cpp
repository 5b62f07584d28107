#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "onnx/mappings.h"
#include "onnx/trace.h"

#include "mantissa/autograd/tape.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn {
namespace exporting {
namespace {

/// Overrides any guard, and any cast of the model.
struct Fp32 final : CastPolicy {
  DType choose(const OpDef& /*op*/, Inputs /*inputs*/, DType /*widest*/) const override { return DType::f32; }
};

bool is_equal(const Tensor& a, const Tensor& b) {
  return a.is(b) || (a.shape() == b.shape() && a.dtype() == b.dtype() &&
                     std::memcmp(ops::contiguous(a.detach_to(Device::cpu)).bytes(),
                                 ops::contiguous(b.detach_to(Device::cpu)).bytes(),
                                 a.numel() * size_of(a.dtype())) == 0);
}

/// Turns traces into a graph.
class Exporter {
 public:
  Exporter(const ModuleBase& model, const Traces& traces, bool is_mixed)
      : traces_(traces),
        first_(traces.first()),
        is_mixed_(is_mixed),
        values_(first_.values.size()),
        axis_sizes_(traces.axes().size()) {
    for (const auto& [name, tensor] : model.state_dict()) state_names_.try_emplace(&tensor.state(), name);
  }

  void write(const std::vector<OnnxInput>& inputs, const OnnxOptions& options,
             const std::filesystem::path& path) {
    const std::vector<std::string>& output_names = options.output_names;
    if (output_names.size() != first_.outputs.size())
      throw Error("export_onnx: there are ", first_.outputs.size(), " outputs, but ", output_names.size(),
                  " names for them");
    for (size_t i = 0; i < inputs.size(); ++i)
      values_[i] =
          graph_.input(inputs[i].name, in_file(first_.values[i].dtype()), dimensions(i, inputs[i].name));
    for (size_t i = 0; i < first_.ops.size(); ++i) add_op(i);
    graph_.enter("");
    for (size_t i = 0; i < output_names.size(); ++i)
      graph_.output(output_names[i], value(first_.outputs[i]),
                    dimensions(first_.outputs[i], output_names[i]));
    graph_.save(path, options.metadata);
  }

 private:
  DType in_file(DType dtype) const { return is_floating(dtype) && !is_mixed_ ? DType::f32 : dtype; }

  void add_op(size_t index) try {
    const TracedOp& op = first_.ops[index];
    const Mapping mapping = mapping_of(*op.def);
    if (!mapping) throw Error("the op has no mapping to ONNX");
    graph_.enter(op.layer);
    const auto attribute = [&](const std::string& name) {
      for (const Trace& trace : traces_.all()) {
        if (trace.ops[index].attributes.at(name) != op.attributes.at(name))
          throw Error("its ", name, " changes with a dynamic axis");
      }
      return op.attributes.at(name);
    };
    Node node{.graph = graph_,
              .input_shape = first_.values[op.inputs[0].value()].shape(),
              .dtype = in_file(first_.values[op.outputs[0]].dtype()),
              .op = *op.def,
              .attributes = op.attributes,
              .attribute = attribute,
              .size =
                  [&](const std::string& name) {
                    return size([&](const Trace& trace) {
                      return std::get<int64_t>(trace.ops[index].attributes.at(name));
                    });
                  },
              .output_shape = [&] { return shape(op.outputs[0]); }};
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      const std::optional<size_t> input = op.inputs[i];
      node.inputs.push_back(input ? graph_.cast(value(*input), in_file(op.input_dtypes[i])) : Value());
    }
    values_[op.outputs[0]] = graph_.cast(mapping(node), node.dtype);
    if (node.more_outputs.size() + 1 != op.outputs.size())
      throw Error("its mapping lacks some of its outputs");
    for (size_t i = 1; i < op.outputs.size(); ++i) values_[op.outputs[i]] = node.more_outputs[i - 1];
  } catch (const Error& error) {
    throw InputError("export_onnx: cannot export ", first_.ops[index].describe(), ": ", error.what());
  }

  Value value(size_t place) {
    if (values_[place].name.empty()) values_[place] = leaf(place);
    return values_[place];
  }

  /// A weight or a constant. Those that zeros(), full() and arange() make may follow the dynamic axes.
  Value leaf(size_t place) {
    const Tensor& tensor = first_.values[place];
    const DType dtype = is_floating(tensor.dtype()) ? DType::f32 : tensor.dtype();
    const auto always = [&](auto expected_for) {
      return std::ranges::all_of(traces_.all(), [&](const Trace& trace) {
        return is_equal(trace.values[place], expected_for(trace.values[place]));
      });
    };
    if (always([&](const Tensor&) { return tensor; })) {
      const auto name = state_names_.find(&tensor.state());
      return graph_.constant(ops::cast(tensor, dtype), name != state_names_.end() ? name->second : "");
    }
    if (tensor.rank() == 0 && dtype == DType::i64)
      return graph_.node("Squeeze",
                         {size([&](const Trace& trace) { return trace.values[place].item<int64_t>(); })});
    if (always([](const Tensor& like) { return arange(like.numel(), like.options()); })) {
      const Value count = graph_.node("Squeeze", {shape(place)});
      return graph_.cast(
          graph_.node("Range", {graph_.number(0, DType::i64), count, graph_.number(1, DType::i64)}), dtype);
    }
    const double fill = tensor.numel() > 0 ? tensor.as_strided({}, {}, 0).item<double>() : 0;
    if (always([&](const Tensor& like) { return full(like.shape(), fill, like.options()); }))
      return graph_.node("Expand", {graph_.number(fill, dtype), shape(place)});
    throw Error("a tensor of shape ", tensor.shape(), " that no op made changes with a dynamic axis");
  }

  Value axis_size(size_t index) {
    const Traces::Axis& axis = traces_.axes()[index];
    if (axis_sizes_[index].name.empty())
      axis_sizes_[index] = graph_.node("Shape", {values_[axis.input]}, DType::i64,
                                       {{"start", int64_t{axis.axis}}, {"end", int64_t{axis.axis + 1}}});
    return axis_sizes_[index];
  }

  /// As a vector of one i64.
  Value size(const std::function<int64_t(const Trace&)>& read) {
    const std::optional<Size> fitted = traces_.fit(read);
    if (!fitted) throw Error("one of its sizes is no sum or product of the dynamic axes' sizes");
    Value total = graph_.integers({fitted->constant});
    bool is_zero = fitted->constant == 0;
    for (const Size::Term& term : fitted->terms) {
      Value product = axis_size(term.axes.front());
      for (size_t i = 1; i < term.axes.size(); ++i)
        product = graph_.node("Mul", {product, axis_size(term.axes[i])});
      if (term.factor != 1) product = graph_.node("Mul", {product, graph_.integers({term.factor})});
      total = std::exchange(is_zero, false) ? product : graph_.node("Add", {total, product});
    }
    return total;
  }

  Value shape(size_t place) {
    const Shape& first = first_.values[place].shape();
    if (std::ranges::all_of(traces_.all(),
                            [&](const Trace& trace) { return trace.values[place].shape() == first; }))
      return graph_.integers(first);
    std::vector<Value> sizes(first.size());
    for (int axis = 0; axis < first.size(); ++axis)
      sizes[axis] = size([&](const Trace& trace) { return trace.values[place].size(axis); });
    return graph_.node("Concat", sizes, {{"axis", int64_t{0}}});
  }

  std::vector<Dimension> dimensions(size_t place, const std::string& name) const {
    std::vector<Dimension> all;
    for (int axis = 0; axis < first_.values[place].rank(); ++axis) {
      const std::optional<Size> fitted =
          traces_.fit([&](const Trace& trace) { return trace.values[place].size(axis); });
      if (fitted && fitted->terms.empty()) {
        all.emplace_back(fitted->constant);
      } else if (fitted && fitted->constant == 0 && fitted->terms.size() == 1 &&
                 fitted->terms[0].factor == 1 && fitted->terms[0].axes.size() == 1) {
        all.emplace_back(traces_.axes()[fitted->terms[0].axes[0]].name);
      } else {
        all.emplace_back(concat(name, "_axis", axis));
      }
    }
    return all;
  }

  const Traces& traces_;
  const Trace& first_;
  bool is_mixed_;
  Graph graph_;
  std::vector<Value> values_, axis_sizes_;
  std::unordered_map<const void*, std::string> state_names_;
};

}  // namespace
}  // namespace exporting

void export_onnx(ModuleBase& model, const std::vector<OnnxInput>& inputs, const OnnxForward& forward,
                 const std::filesystem::path& path, const OnnxOptions& options) {
  const exporting::Fp32 fp32;
  const CastPolicyGuard casts(options.mixed != nullptr ? options.mixed : &fp32);
  const EvalMode evaluating(model);
  const NoGrad no_grad;
  const exporting::Traces traces(inputs, forward);
  exporting::Exporter(model, traces, options.mixed != nullptr).write(inputs, options, path);
}

}  // namespace mantissa::nn
