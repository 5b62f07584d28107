#include "mantissa/autograd/functions/softmax.h"

#include "functions/families.h"

#include "mantissa/ops/softmax.h"

namespace mantissa {
namespace {

constexpr OpDef softmax_def{"softmax", PrecisionClass::fp32, {Role::activation}, {.onnx = "Softmax"}};
constexpr OpDef log_softmax_def{
    "log_softmax", PrecisionClass::fp32, {Role::activation}, {.onnx = "LogSoftmax"}};

/// No composite, as that would keep its input too, and the gradient needs only the output.
class Softmax final : public Primitive {
 public:
  Softmax(const OpDef& def, ops::SoftmaxKind kind, int64_t axis)
      : Primitive(def), kind_(kind), given_axis_(axis) {}

  void validate(Inputs inputs) override { axis_ = resolve_axis(name(), given_axis_, inputs[0].rank()); }

  Tensor forward(Forward& call) override {
    Tensor output = ops::softmax(kind_, call.input(0), axis_);
    call.save({output});
    return output;
  }

  void backward(Backward& call) override {
    const Tensor& g = call.grad();
    if (!call.is_recorded()) return call.set_grad(0, ops::softmax_backward(kind_, g, call.saved(0), axis_));
    const Tensor& y = call.saved(0);
    call.set_grad(0, kind_ == ops::SoftmaxKind::probabilities ? y * (g - sum(g * y, axis_, /*keepdim=*/true))
                                                              : g - exp(y) * sum(g, axis_, /*keepdim=*/true));
  }

  Attributes attributes() const override { return {{"axis", int64_t{axis_}}}; }

 private:
  ops::SoftmaxKind kind_;
  int64_t given_axis_;
  int axis_ = 0;
};

}  // namespace

detail::OpList detail::softmax_ops() { return {&softmax_def, &log_softmax_def}; }

Tensor softmax(const Tensor& x, int64_t axis) {
  return dispatch(std::make_unique<Softmax>(softmax_def, ops::SoftmaxKind::probabilities, axis), {x});
}

Tensor log_softmax(const Tensor& x, int64_t axis) {
  return dispatch(std::make_unique<Softmax>(log_softmax_def, ops::SoftmaxKind::log_probabilities, axis), {x});
}

}  // namespace mantissa
