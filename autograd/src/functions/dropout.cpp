#include "mantissa/autograd/functions/dropout.h"

#include "families.h"

#include "mantissa/ops/dropout.h"

namespace mantissa {
namespace {

constexpr OpDef dropout_def{"dropout", PrecisionClass::as_is, {Role::activation}};

class Dropout final : public Op {
 public:
  explicit Dropout(double probability) : Op(dropout_def), probability_(probability) {}

  Tensor forward(Forward& call) override {
    mask_ = ops::draw_dropout_mask(probability_, call.input(0).numel());
    return ops::dropout(call.input(0), mask_, call.dtype());
  }

  void backward(Backward& call) override {
    call.set_grad(0, ops::dropout(call.grad(), mask_, call.grad_dtype(0)));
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
