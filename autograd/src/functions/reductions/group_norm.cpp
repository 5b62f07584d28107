#include "mantissa/ops/group_norm.h"

#include "functions/families.h"

#include "mantissa/ops/reduce.h"

namespace mantissa {
namespace {

constexpr OpDef group_norm_def{
    "group_norm", PrecisionClass::fp32, {Role::activation, Role::state}, {.widens_itself = true}};

/// It works on [batch, pixels, channels], with each group's statistics repeated for its channels.
class GroupNorm final : public Composite {
 public:
  GroupNorm(int64_t groups, double eps) : Composite(group_norm_def), groups_(groups), eps_(eps) {}

  void validate(Inputs inputs) override {
    const Tensor& x = inputs[0];
    if (x.rank() < 2) throw Error("group_norm: needs [batch, channels, ...], but the shape is ", x.shape());
    if (groups_ < 1 || x.size(1) % groups_ != 0)
      throw Error("group_norm: cannot split ", x.size(1), " channels into ", groups_, " groups");
    for (const Tensor& state : inputs.subspan(1)) {
      if (state.defined() && state.shape() != Shape{x.size(1)})
        throw Error("group_norm: there are ", x.size(1), " channels, but a weight or bias has the shape ",
                    state.shape());
    }
    if (!(eps_ >= 0)) throw Error("group_norm: eps cannot be negative, but is ", eps_);
    shape_ = x.shape();
  }

  detail::Tensors body(Inputs inputs) override {
    const Tensor x = as_pixels(inputs[0]), centred = x - group_means(mean(x, 1, /*keepdim=*/true));
    const Tensor y =
        centred * scaled(rsqrt(group_means(mean(centred * centred, 1, /*keepdim=*/true)) + eps_), inputs[1]);
    return {from_pixels(inputs[2].defined() ? y + inputs[2] : y)};
  }

 private:
  bool has_fused_kernel(const Forward& call) const override { return call.input(0).numel() > 0; }

  Tensor fused_forward(Forward& call) override {
    // Measured from a point near the mean, squares do not cancel, and one pass over the input is enough.
    constexpr int64_t sampled_pixels = 32;
    const Tensor x = as_pixels(call.input(0));
    const int64_t pixels = x.size(1);
    const Tensor sample = slice(x, 1, 0, pixels, (pixels / sampled_pixels) | 1);
    const Tensor origin = group_means(ops::reduce(ops::Reducer::mean, sample, {1}, DType::f32));
    const auto [plain, squares] = ops::pixel_sums(x, origin);
    const Tensor offset = group_means(plain) / pixels, means = origin + offset;
    const Tensor inverse = rsqrt(relu(group_means(squares) / pixels - offset * offset) + eps_);
    call.replace_saved(0, from_pixels(x));
    call.save({means, inverse});
    const Tensor bias = call.input(2).defined() ? broadcast_to(cast(call.input(2), DType::f32), means.shape())
                                                : zeros_like(means);
    return from_pixels(
        ops::along_channel_lines(x, {means, scaled(inverse, call.input(1)), bias}, {}, call.dtype()));
  }

  void fused_backward(Backward& call) override {
    const Tensor x = as_pixels(call.saved(0)), grad = as_pixels(call.grad());
    const Tensor &weight = call.saved(1), &means = call.saved(3), &inverse = call.saved(4);
    const auto [plain, weighted] = ops::pixel_sums(x, means, grad);
    const Tensor standardized = weighted * inverse;
    if (call.needs_grad(1)) call.set_grad(1, sum(standardized, {0, 1}));
    if (call.needs_grad(2)) call.set_grad(2, sum(plain, {0, 1}));
    if (!call.needs_grad(0)) return;
    // The slope is what reaches the input through the deviation, and the offset what does through the mean.
    const Tensor factor = inverse / -x.size(1);
    const ops::ChannelLine line{.origin = means,
                                .slope = group_means(scaled(standardized, weight)) * factor * inverse,
                                .offset = group_means(scaled(plain, weight)) * factor,
                                .grad_factor = scaled(inverse, weight)};
    call.set_grad(0, from_pixels(ops::along_channel_lines(x, line, grad, call.grad_dtype(0))));
  }

  /// A view, if `x` is channels-last.
  Tensor as_pixels(const Tensor& x) const {
    return reshape(permute(x, detail::moving_axis(x.rank(), 1, x.rank() - 1)),
                   {shape_[0], element_count(shape_.slice(2, x.rank())), shape_[1]});
  }

  Tensor from_pixels(const Tensor& pixels) const {
    Shape shape = shape_;
    shape.erase(1);
    shape.push_back(shape_[1]);
    return permute(reshape(pixels, shape), detail::moving_axis(shape.size(), shape.size() - 1, 1));
  }

  /// Gives each channel of [batch, 1, channels] the mean of its group.
  Tensor group_means(const Tensor& values) const {
    const Shape grouped{shape_[0], groups_, shape_[1] / groups_};
    const Tensor means = mean(reshape(values, grouped), 2, /*keepdim=*/true);
    return reshape(contiguous(broadcast_to(means, grouped)), values.shape());
  }

  static Tensor scaled(const Tensor& x, const Tensor& weight) { return weight.defined() ? x * weight : x; }

  int64_t groups_;
  double eps_;
  Shape shape_;
};

}  // namespace

detail::OpList detail::group_norm_ops() { return {&group_norm_def}; }

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
  return dispatch(std::make_unique<GroupNorm>(groups, eps), {x, weight, bias});
}

}  // namespace mantissa
