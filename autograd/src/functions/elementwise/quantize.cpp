#include "mantissa/autograd/functions/quantize.h"

#include "functions/families.h"

namespace mantissa {
namespace {

constexpr OpDef quantize_def{"quantize", PrecisionClass::as_is, {Role::activation}, {.kind = OpKind::exact}};

class Quantize final : public Primitive {
 public:
  Quantize(const Quantizer& quantizer, int64_t axis)
      : Primitive(quantize_def), quantizer_(quantizer), axis_(axis) {}

  Tensor forward(Forward& call) override {
    const int axis = resolve_axis(name(), axis_, std::max(1, call.input(0).rank()));
    return ops::quantize(call.input(0), quantizer_, {.axes = {axis}, .dtype = call.dtype()}).values;
  }

  void backward(Backward& call) override { call.set_grad(0, call.grad()); }

 private:
  Quantizer quantizer_;
  int64_t axis_;
};

}  // namespace

detail::OpList detail::quantize_ops() { return {&quantize_def}; }

Tensor quantize(const Tensor& x, const Quantizer& quantizer, int64_t axis) {
  return dispatch(std::make_unique<Quantize>(quantizer, axis), {x});
}

}  // namespace mantissa
