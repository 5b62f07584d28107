#include "mantissa/autograd/functions/shape.h"

#include "families.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"

namespace mantissa {
namespace {

using enum PrecisionClass;
using enum Role;

constexpr OpDef reshape_def{"reshape", as_is, {activation}, detail::exact};
constexpr OpDef permute_def{"permute", as_is, {activation}, detail::exact};
constexpr OpDef broadcast_def{"broadcast_to", as_is, {activation}, detail::exact};
constexpr OpDef slice_def{"slice", as_is, {activation}, detail::exact};
constexpr OpDef cast_def{"cast", as_is, {activation}, detail::exact};
constexpr OpDef to_device_def{"to_device", as_is, {activation}, detail::exact};
constexpr OpDef clone_def{"clone", as_is, {activation}, detail::exact};
constexpr OpDef cat_def{"cat", widest, {activation}, detail::keeps_integers};

/// An op of one input that saves nothing: `move(x)` gives the output, and `move_back(call)` the gradient.
/// `arguments` are those that its output's shape does not tell.
template <class Move, class MoveBack>
Tensor rearrange(const OpDef& def, const Tensor& x, Move move, MoveBack move_back,
                 const Dims& arguments = {}) {
  class Rearrange final : public Op {
   public:
    Rearrange(const OpDef& op, Move forth, MoveBack back, const Dims& given)
        : Op(op), move_(forth), move_back_(back), arguments_(given) {}
    Tensor forward(Forward& call) override { return move_(call.input(0)); }
    void backward(Backward& call) override { call.set_grad(0, move_back_(call)); }
    Attributes attributes() const override { return {{"arguments", arguments_}}; }

   private:
    Move move_;
    MoveBack move_back_;
    Dims arguments_;
  };
  return dispatch(std::make_unique<Rearrange>(def, move, move_back, arguments), {x});
}

Tensor same_gradient(const Backward& call) { return call.grad(); }

class Cat final : public Op {
 public:
  explicit Cat(int64_t axis) : Op(cat_def), axis_(axis) {}

  void validate(Inputs inputs) override {
    axis_ = resolve_axis(name(), axis_, inputs[0].rank());
    shape_ = inputs[0].shape();
    for (const Tensor& input : inputs.subspan(1)) {
      Shape expected = shape_;
      if (input.rank() == shape_.size()) expected[axis_] = input.size(axis_);
      if (input.shape() != expected) {
        throw Error("cat: the shapes ", inputs[0].shape(), " and ", input.shape(),
                    " may differ only in axis ", axis_);
      }
      shape_[axis_] += input.size(axis_);
    }
  }

  Tensor forward(Forward& call) override {
    Tensor output = Tensor::empty(shape_, call.input(0).memory_order(), call.input(0).options());
    int64_t start = 0;
    for (const Tensor& input : call.inputs()) ops::copy(input, next_part(output, start, input.shape()));
    return output;
  }

  void backward(Backward& call) override {
    int64_t start = 0;
    for (size_t i = 0; i < call.input_count(); ++i)
      call.set_grad(i, next_part(call.grad(), start, call.input_shape(i)));
  }

  Attributes attributes() const override { return {{"axis", Dims{axis_}}}; }

 private:
  Tensor next_part(const Tensor& whole, int64_t& start, const Shape& part) const {
    start += part[axis_];
    return view::slice(whole, axis_, start - part[axis_], start);
  }

  int64_t axis_;
  Shape shape_;
};

}  // namespace

detail::OpList detail::shape_ops() {
  return {&cat_def,   &reshape_def, &permute_def,   &broadcast_def,
          &slice_def, &cast_def,    &to_device_def, &clone_def};
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  return rearrange(
      reshape_def, x, [shape](const Tensor& input) { return ops::reshape(input, shape); },
      [](const Backward& call) { return ops::reshape(call.grad(), call.input_shape(0)); });
}

Tensor flatten(const Tensor& x, int64_t first_axis, int64_t last_axis) {
  Shape shape = x.rank() == 0 ? Shape{1} : x.shape();
  const int first = resolve_axis("flatten", first_axis, shape.size());
  const int last = resolve_axis("flatten", last_axis, shape.size());
  if (first > last) throw Error("flatten: axis ", first_axis, " comes after axis ", last_axis);
  for (int axis = last; axis > first; --axis) {
    shape[axis - 1] *= shape[axis];
    shape.erase(axis);
  }
  return reshape(x, shape);
}

Tensor unsqueeze(const Tensor& x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(resolve_axis("unsqueeze", axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, int64_t axis) {
  Shape shape = x.shape();
  const int removed = resolve_axis("squeeze", axis, x.rank());
  if (shape[removed] != 1)
    throw Error("squeeze: axis ", axis, " of the shape ", shape, " does not have size 1");
  shape.erase(removed);
  return reshape(x, shape);
}

Tensor permute(const Tensor& x, const Axes& order) {
  return rearrange(
      permute_def, x, [order](const Tensor& input) { return view::permute(input, order); },
      [order](const Backward& call) {
        Axes inverse = order;
        for (int i = 0; i < order.size(); ++i) inverse[resolve_axis("permute", order[i], order.size())] = i;
        return view::permute(call.grad(), inverse);
      },
      order);
}

Tensor transpose(const Tensor& x, int64_t first_axis, int64_t second_axis) {
  return permute(x, view::swapped_axes(x.rank(), first_axis, second_axis));
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return rearrange(
      broadcast_def, x, [shape](const Tensor& input) { return view::broadcast_to(input, shape); },
      [](const Backward& call) { return ops::sum_to(call.grad(), call.input_shape(0), call.grad_dtype(0)); });
}

Tensor slice(const Tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  const auto part_of = [=](const Tensor& whole) { return view::slice(whole, axis, start, stop, step); };
  return rearrange(slice_def, x, part_of,
                   [part_of](const Backward& call) {
                     Tensor gradient = zeros(call.input_shape(0), call.grad().options());
                     ops::copy(call.grad(), part_of(gradient));
                     return gradient;
                   },
                   {axis, start, stop, step});
}

Tensor select(const Tensor& x, int64_t axis, int64_t index) {
  const int64_t size = x.shape()[resolve_axis("select", axis, x.rank())];
  if (index < -size || index >= size) {
    throw Error("select: index ", index, " is out of range for axis ", axis, " of the shape ", x.shape());
  }
  const int64_t start = index < 0 ? index + size : index;
  return squeeze(slice(x, axis, start, start + 1), axis);
}

Tensor cat(const std::vector<Tensor>& tensors, int64_t axis) {
  return dispatch(std::make_unique<Cat>(axis), tensors);
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t axis) {
  std::vector<Tensor> parts;
  for (const Tensor& tensor : tensors) {
    if (tensor.shape() != tensors[0].shape()) {
      throw Error("stack: the shapes ", tensors[0].shape(), " and ", tensor.shape(), " differ");
    }
    parts.push_back(unsqueeze(tensor, axis));
  }
  return cat(parts, axis);
}

Tensor cast(const Tensor& x, DType dtype) {
  return rearrange(
      cast_def, x, [dtype](const Tensor& input) { return ops::cast(input, dtype); }, same_gradient);
}

Tensor to_device(const Tensor& x, Device device) {
  return rearrange(
      to_device_def, x, [device](const Tensor& input) { return input.detach_to(device); },
      [home = x.device()](const Backward& call) { return call.grad().detach_to(home); });
}

Tensor clone(const Tensor& x) {
  const auto copy = [](const Tensor& input) {
    return input.is_contiguous() ? ops::clone(input) : ops::contiguous(input);
  };
  return rearrange(clone_def, x, copy, same_gradient);
}

Tensor contiguous(const Tensor& x) { return x.is_contiguous() ? x : clone(x); }

}  // namespace mantissa
