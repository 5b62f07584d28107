#include "onnx/trace.h"

#include <algorithm>
#include <unordered_map>

#include "onnx/mappings.h"

#include "mantissa/autograd/observer.h"
#include "mantissa/core/view.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::nn::exporting {
namespace {

class Recorder final : public Observer {
 public:
  explicit Recorder(Trace& trace) : trace_(trace) {}

  /// Only ops may read a value that `varies` with the model's inputs.
  size_t add(const Tensor& tensor, bool varies) {
    if (varies) tensor.state().storage->was_read = was_read_;
    trace_.values.push_back(tensor);
    return places_[&tensor.state()] = trace_.values.size() - 1;
  }

  /// What no op gave is a weight or a constant, unless it is a detached handle to something known.
  size_t place_of(const Tensor& tensor) {
    if (const auto known = places_.find(&tensor.state()); known != places_.end()) return known->second;
    for (size_t place = 0; place < trace_.values.size(); ++place) {
      const Tensor& value = trace_.values[place];
      if (value.shares_storage_with(tensor) && value.state().offset == tensor.state().offset &&
          value.shape() == tensor.shape() && value.strides() == tensor.strides())
        return place;
    }
    if (is_varying(tensor)) refuse_read();
    return add(tensor, /*varies=*/false);
  }

  void refuse_any_read() const {
    if (*was_read_) refuse_read();
  }

 private:
  bool is_varying(const Tensor& tensor) const {
    return tensor.defined() && tensor.state().storage->was_read == was_read_;
  }

  [[noreturn]] void refuse_read() const {
    throw Error(
        "export_onnx: ", trace_.ops.empty() ? "before its first op" : "after " + trace_.ops.back().describe(),
        ", the model reads values that depend on its input, as with item() or to_vector(), and the file "
        "would keep the example's; compute with tensors instead, and branch with where()");
  }

  bool looks_inside(const OpDef& op) const override { return !mapping_of(op); }

  void before_op(const OpDef& /*op*/) override { refuse_any_read(); }

  void after_forward(const OpEvent& event) override {
    *was_read_ = false;
    TracedOp op{.def = &event.op,
                .layer = event.scope != nullptr ? event.scope->path() : "",
                .attributes = event.call.attributes()};
    if (event.rounding != nullptr)
      throw Error("export_onnx: opset 17 cannot round ", op.describe(), " as a recipe does");
    for (size_t i = 0; i < event.inputs.size(); ++i) {
      const bool is_present = event.inputs[i].defined();
      op.inputs.push_back(is_present ? std::optional(place_of(event.given_inputs[i])) : std::nullopt);
      op.input_dtypes.push_back(is_present ? event.inputs[i].dtype() : DType::f32);
    }
    const bool varies =
        std::ranges::any_of(event.given_inputs, [&](const Tensor& input) { return is_varying(input); });
    op.outputs.push_back(add(event.output, varies));
    for (const Tensor& output : event.more_outputs) op.outputs.push_back(add(output, varies));
    trace_.ops.push_back(std::move(op));
  }

  Trace& trace_;
  std::shared_ptr<std::atomic<bool>> was_read_ = std::make_shared<std::atomic<bool>>(false);
  std::unordered_map<const void*, size_t> places_;
};

/// Repeats the example's own values, which are known to be valid.
Tensor resized(const Tensor& example, int axis, int64_t size) {
  Shape shape = example.shape();
  shape[axis] = size;
  Tensor result = Tensor::empty(shape, example.options());
  for (int64_t i = 0; i < size; ++i) {
    const int64_t from = i % example.size(axis);
    ops::copy(view::slice(example, axis, from, from + 1), view::slice(result, axis, i, i + 1));
  }
  return result;
}

Trace trace_at(const std::vector<int64_t>& sizes, const std::vector<Traces::Axis>& axes,
               const std::vector<OnnxInput>& inputs, const OnnxForward& forward) {
  Trace trace{sizes};
  Recorder recorder(trace);
  for (const OnnxInput& input : inputs) {
    Tensor example = ops::clone(input.example);
    for (const auto& [axis, name] : input.dynamic_axes)
      example = resized(example, resolve_axis("export_onnx", axis, example.rank()),
                        sizes[std::ranges::find(axes, name, &Traces::Axis::name) - axes.begin()]);
    recorder.add(example, /*varies=*/true);
  }
  const ObserverGuard observing(recorder);
  for (const Tensor& output : forward(std::vector(trace.values)))
    trace.outputs.push_back(recorder.place_of(output));
  recorder.refuse_any_read();
  return trace;
}

void require_same_ops(const Trace& a, const Trace& b) {
  const auto is_same = [&](const TracedOp& one, const TracedOp& other) {
    return one.def == other.def && one.inputs == other.inputs &&
           a.values[one.outputs[0]].rank() == b.values[other.outputs[0]].rank();
  };
  const auto [ours, theirs] = std::ranges::mismatch(a.ops, b.ops, is_same);
  if (ours == a.ops.end() && theirs == b.ops.end() && a.outputs == b.outputs) return;
  const std::string where = ours != a.ops.end()     ? ours->describe()
                            : theirs != b.ops.end() ? theirs->describe()
                                                    : "its outputs";
  throw Error("export_onnx: the model's ops change with the size of a dynamic axis, from ", where,
              " on; make that axis fixed");
}

int64_t product_of(const std::vector<size_t>& axes, const Trace& trace) {
  int64_t product = 1;
  for (const size_t axis : axes) product *= trace.axis_sizes[axis];
  return product;
}

int64_t value_of(const Size& size, const Trace& trace) {
  int64_t value = size.constant;
  for (const Size::Term& term : size.terms) value += term.factor * product_of(term.axes, trace);
  return value;
}

}  // namespace

Traces::Traces(const std::vector<OnnxInput>& inputs, const OnnxForward& forward) {
  std::vector<int64_t> sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].example.numel() == 0 && !inputs[i].dynamic_axes.empty())
      throw Error("export_onnx: the example of ", in_quotes(inputs[i].name), " is empty");
    for (const auto& [axis, name] : inputs[i].dynamic_axes) {
      if (std::ranges::count(axes_, name, &Axis::name) > 0) continue;
      axes_.push_back({name, i, resolve_axis("export_onnx", axis, inputs[i].example.rank())});
      // An axis of size 1 broadcasts and has no place in memory, so a model may treat it differently.
      sizes.push_back(std::max<int64_t>(2, inputs[i].example.size(axis)));
    }
  }
  std::vector<std::vector<int64_t>> settings(axes_.empty() ? 1 : axes_.size() + 2, sizes);
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    settings[axis + 1][axis] += 1;
    settings.back()[axis] += 3 + static_cast<int64_t>(axis);
  }
  for (const std::vector<int64_t>& setting : settings) {
    traces_.push_back(trace_at(setting, axes_, inputs, forward));
    require_same_ops(first(), traces_.back());
  }
}

std::optional<Size> Traces::fit(const std::function<int64_t(const Trace&)>& read) const {
  Size linear;
  std::vector<size_t> followed;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    const int64_t slope = read(traces_[axis + 1]) - read(first());
    if (slope == 0) continue;
    linear.terms.push_back({slope, {axis}});
    followed.push_back(axis);
  }
  linear.constant = read(first()) - value_of(linear, first());
  const Size product{0, {{read(first()) / product_of(followed, first()), followed}}};
  for (const Size& size : {linear, product}) {
    if (std::ranges::all_of(traces_,
                            [&](const Trace& trace) { return value_of(size, trace) == read(trace); }))
      return size;
  }
  return {};
}

}  // namespace mantissa::nn::exporting
