#include "functions/families.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/attention.h"

namespace mantissa {
namespace {

constexpr OpDef rotary_def{"rotary_embedding", PrecisionClass::as_is, {Role::activation, Role::state}};

class Rotary final : public Composite {
 public:
  Rotary() : Composite(rotary_def) {}

  void validate(Inputs inputs) override {
    Shape angles = inputs[0].shape();
    if (angles.size() < 2 || angles.back() % 2 != 0)
      throw Error(name(), ": needs [..., length, depth] with an even depth, but the shape is ", angles);
    angles.back() /= 2;
    for (const Tensor& table : inputs.subspan(1)) {
      if (broadcast_shapes(name(), angles, table.shape()) != angles)
        throw Error(name(), ": cos and sin must broadcast to ", angles, ", but one has the shape ",
                    table.shape());
    }
  }

  detail::Tensors body(Inputs inputs) override {
    const Tensor &x = inputs[0], &cos = inputs[1], &sin = inputs[2];
    const int64_t half = x.size(-1) / 2;
    const Tensor first = slice(x, -1, 0, half), second = slice(x, -1, half, 2 * half);
    return {cat({first * cos - second * sin, second * cos + first * sin}, -1)};
  }

 private:
  bool has_fused_kernel(const Forward& call) const override {
    return call.input(0).device() == Device::cpu && !call.needs_grad(1) && !call.needs_grad(2);
  }

  Tensor fused_forward(Forward& call) override {
    const Tensor& x = call.input(0);
    // With fixed angles no derivative depends on x, which then need not be kept.
    call.replace_saved(0, view::broadcast_to(zeros({}, x.options()), x.shape()));
    return ops::rotate_pairs(x, call.input(1), call.input(2), /*is_inverse=*/false, call.dtype());
  }

  void fused_backward(Backward& call) override {
    call.set_grad(0, ops::rotate_pairs(call.grad(), call.saved(1), call.saved(2), /*is_inverse=*/true,
                                       call.grad_dtype(0)));
  }
};

}  // namespace

detail::OpList detail::rotary_ops() { return {&rotary_def}; }

Tensor rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  return dispatch(std::make_unique<Rotary>(), {x, cos, sin});
}

}  // namespace mantissa
