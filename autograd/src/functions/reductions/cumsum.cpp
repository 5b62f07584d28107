#include "functions/gradient_rules.h"

#include "mantissa/ops/indexing.h"

namespace mantissa {
namespace {

constexpr OpDef cumsum_def{"cumsum", PrecisionClass::fp32, {Role::activation}, detail::keeps_integers};

class CumulativeSum final : public Primitive {
 public:
  explicit CumulativeSum(int axis) : Primitive(cumsum_def), axis_(axis) {}

  Tensor forward(Forward& call) override {
    return ops::cumsum(call.input(0), axis_, /*reverse=*/false,
                       is_floating(call.dtype()) ? call.dtype() : DType::i64);
  }

  void backward(Backward& call) override {
    const auto kernel = [axis = axis_](bool reverse) {
      return [=](const Tensor& x) { return ops::cumsum(x, axis, reverse, x.dtype()); };
    };
    call.set_grad(0, detail::linear_gradient(call, kernel(false), kernel(true)));
  }

  Attributes attributes() const override { return {{"axis", int64_t{axis_}}}; }

 private:
  int axis_;
};

}  // namespace

detail::OpList detail::cumsum_ops() { return {&cumsum_def}; }

Tensor cumsum(const Tensor& x, int64_t axis) {
  return dispatch(std::make_unique<CumulativeSum>(resolve_axis("cumsum", axis, x.rank())), {x});
}

}  // namespace mantissa
