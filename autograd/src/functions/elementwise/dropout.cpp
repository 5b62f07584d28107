#include "mantissa/autograd/functions/dropout.h"

#include "functions/gradient_rules.h"

#include "mantissa/ops/dropout.h"

namespace mantissa {
namespace {

constexpr OpDef dropout_def{"dropout", PrecisionClass::as_is, {Role::activation}};

class Dropout final : public Primitive {
 public:
  explicit Dropout(double probability) : Primitive(dropout_def), probability_(probability) {}

  Tensor forward(Forward& call) override {
    mask_ = ops::draw_dropout_mask(probability_, call.input(0).numel());
    return ops::dropout(call.input(0), mask_, call.dtype());
  }

  void backward(Backward& call) override {
    const auto drop = [mask = mask_, dtype = call.is_recorded() ? DType::f32 : call.grad_dtype(0)](
                          const Tensor& x) { return ops::dropout(x, mask, dtype); };
    call.set_grad(0, detail::linear_gradient(call, drop, drop));
  }

 private:
  double probability_;
  ops::DropoutMask mask_;
};

}  // namespace

detail::OpList detail::dropout_ops() { return {&dropout_def}; }

Tensor dropout(const Tensor& x, double probability, bool training) {
  detail::check_probability("dropout", probability);
  return training && probability > 0 ? dispatch(std::make_unique<Dropout>(probability), {x}) : x;
}

}  // namespace mantissa
