#include "mantissa/autograd/functions/indexing.h"

#include "families.h"

#include "mantissa/ops/indexing.h"

namespace mantissa {
namespace {

using enum PrecisionClass;
using enum Role;

constexpr OpDef gather_def{
    "gather", as_is, {activation, Role::index}, {.integers = Integers::keep, .onnx = "GatherElements"}};
constexpr OpDef scatter_add_def{"scatter_add",
                                widest,
                                {activation, Role::index, activation},
                                {.integers = Integers::keep, .onnx = "ScatterElements"}};
constexpr OpDef sort_def{"sort", as_is, {activation}, detail::keeps_integers};

/// The gradient of the elements that `index` gathered from input 0, back in their places.
Tensor scattered_gradient(const Backward& call, int64_t axis, const Tensor& index) {
  const Tensor zero = zeros({}, {call.grad_dtype(0), call.grad().device()});
  return scatter_add(broadcast_to(zero, call.input_shape(0)), axis, index, call.grad());
}

/// What gather and scatter_add share. Input 1 is the index.
class IndexedOp : public Primitive {
 public:
  IndexedOp(const OpDef& def, int64_t axis) : Primitive(def), axis_(axis) {}

  void validate(Inputs inputs) override {
    const Tensor& x = inputs[0];
    const Tensor& index = inputs[1];
    axis_ = resolve_axis(name(), axis_, x.rank());
    if (is_floating(index.dtype()) || index.dtype() == DType::boolean)
      throw Error(name(), ": needs an integer index, but got ", index.dtype());
    bool fits = index.rank() == x.rank();
    for (int other = 0; fits && other < x.rank(); ++other)
      fits = other == axis_ || index.size(other) <= x.size(other);
    if (!fits) {
      throw Error(name(), ": the index must have the rank of the shape ", x.shape(), " and, but for axis ",
                  axis_, ", be no larger, but its shape is ", index.shape());
    }
  }

 protected:
  int axis() const { return static_cast<int>(axis_); }

 private:
  int64_t axis_;
};

class Gather final : public IndexedOp {
 public:
  explicit Gather(int64_t axis) : IndexedOp(gather_def, axis) {}

  Tensor forward(Forward& call) override {
    call.save({call.input(1)});
    return ops::gather(call.input(0), axis(), call.input(1));
  }

  void backward(Backward& call) override {
    call.set_grad(0, scattered_gradient(call, axis(), call.saved(0)));
  }

  Attributes attributes() const override { return {{"axis", int64_t{axis()}}}; }
};

class ScatterAdd final : public IndexedOp {
 public:
  explicit ScatterAdd(int64_t axis) : IndexedOp(scatter_add_def, axis) {}

  Tensor forward(Forward& call) override {
    call.save({call.input(1)});
    return ops::scatter_add(call.input(0), axis(), call.input(1), call.input(2), call.dtype());
  }

  void backward(Backward& call) override {
    call.set_grad(0, call.grad());
    if (call.needs_grad(2)) call.set_grad(2, gather(call.grad(), axis(), call.saved(0)));
  }

  Attributes attributes() const override {
    return {{"axis", int64_t{axis()}}, {"reduction", std::string("add")}};
  }
};

class Sort final : public Primitive {
 public:
  Sort(int64_t axis, bool descending) : Primitive(sort_def), axis_(axis), descending_(descending) {}

  void validate(Inputs inputs) override { axis_ = resolve_axis(name(), axis_, inputs[0].rank()); }

  Tensor forward(Forward& call) override {
    const Tensor order = ops::argsort(call.input(0), static_cast<int>(axis_), descending_);
    call.save({order});
    call.add_output(order);
    return ops::gather(call.input(0), static_cast<int>(axis_), order);
  }

  void backward(Backward& call) override { call.set_grad(0, scattered_gradient(call, axis_, call.saved(0))); }

  Attributes attributes() const override { return {{"axis", axis_}, {"descending", descending_}}; }

 private:
  int64_t axis_;
  bool descending_;
};

}  // namespace

detail::OpList detail::indexing_ops() { return {&gather_def, &scatter_add_def, &sort_def}; }

Tensor gather(const Tensor& x, int64_t axis, const Tensor& index) {
  return dispatch(std::make_unique<Gather>(axis), {x, index});
}

Tensor scatter_add(const Tensor& x, int64_t axis, const Tensor& index, const Tensor& source) {
  Tensor used = source;
  for (int other = 0; source.rank() == index.rank() && other < index.rank(); ++other) {
    if (source.size(other) > index.size(other)) used = slice(used, other, 0, index.size(other));
  }
  if (used.shape() != index.shape()) {
    throw Error("scatter_add: an index of shape ", index.shape(),
                " needs a source at least as large, but got ", source.shape());
  }
  return dispatch(std::make_unique<ScatterAdd>(axis), {x, index, used});
}

Sorted sort(const Tensor& x, int64_t axis, bool descending) {
  const detail::Tensors outputs = dispatch_all(std::make_unique<Sort>(axis, descending), {x});
  return {outputs[0], outputs[1]};
}

}  // namespace mantissa
