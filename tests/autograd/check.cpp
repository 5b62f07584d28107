#include "mantissa/autograd/check.h"

#include "support/checks.h"

#include "mantissa/autograd/op.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

enum class Fault : uint8_t {
  none,
  wrong_slope,
  ignores_strides,
  wrong_in_half,
  writes_input,
  no_gradient,
  widens
};

class Twice final : public Op {
 public:
  explicit Twice(Fault fault) : Op(definition), fault_(fault) {}

  Tensor forward(Forward& call) override {
    Tensor x = call.input(0);
    if (fault_ == Fault::writes_input) x.mutable_bytes();
    if (fault_ == Fault::ignores_strides) x = x.as_strided(x.shape(), {x.size(1), 1}, 0);
    if (fault_ == Fault::widens) x = cast(x, DType::f32);
    return x * (fault_ == Fault::wrong_in_half && call.dtype() == DType::f16 ? 2.1 : 2);
  }

  void backward(Backward& call) override {
    if (fault_ != Fault::no_gradient)
      call.set_grad(0, call.grad() * (fault_ == Fault::wrong_slope ? 2.1 : 2));
  }

 private:
  static constexpr OpDef definition{"twice", PrecisionClass::as_is, {Role::activation}};
  Fault fault_;
};

std::string checked(Fault fault, double factor = 2) {
  return join(check_op(
      [&](const std::vector<Tensor>& t) { return dispatch(std::make_unique<Twice>(fault), t); },
      {randn({2, 3})},
      {.reference = [&](const std::vector<Tensor>& t) { return t[0] * factor; }, .devices = {Device::cpu}}));
}

}  // namespace

TEST_CASE("check_op passes a right op, and names each kind of fault") {
  CHECK(checked(Fault::none) == "cpu f32, cpu bf16, cpu f16");
  check_error([] { checked(Fault::none, 3); }, "by the reference");
  check_error([] { checked(Fault::wrong_slope); }, "by finite differences");
  check_error([] { checked(Fault::ignores_strides); }, "on cpu f32, strided, the result");
  check_error([] { checked(Fault::wrong_in_half); }, "on cpu f16, the result");
  check_error([] { checked(Fault::widens); }, "on cpu bf16, the result is f32");
  check_error([] { checked(Fault::writes_input); }, "it wrote to input 0");
  check_error([] { checked(Fault::no_gradient); }, "gradient");
}
