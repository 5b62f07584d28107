#include "mantissa/autograd/functions/reductions.h"

#include <algorithm>
#include <utility>

#include "functions/families.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"

namespace mantissa {
namespace {

using detail::Tensors;
using ops::Formula;
using ops::Reducer;
using enum PrecisionClass;
using enum Role;

constexpr OpDef sum_def{"sum", fp32, {activation}, detail::keeps_integers};
constexpr OpDef prod_def{"prod", fp32, {activation}, detail::keeps_integers};
constexpr OpDef mean_def{"mean", fp32, {activation}, detail::floats_integers};
constexpr OpDef norm_def{"norm", fp32, {activation}, detail::floats_integers};
constexpr OpDef var_def{"var", fp32, {activation}, detail::floats_integers};
constexpr OpDef logsumexp_def{"logsumexp", fp32, {activation}, detail::floats_integers};
constexpr OpDef amax_def{"amax", as_is, {activation}, detail::keeps_integers};
constexpr OpDef amin_def{"amin", as_is, {activation}, detail::keeps_integers};
constexpr OpDef argmax_def{"argmax", as_is, {activation}, detail::exact};
constexpr OpDef argmin_def{"argmin", as_is, {activation}, detail::exact};
constexpr OpDef any_def{"any", as_is, {activation}, detail::exact};
constexpr OpDef all_def{"all", as_is, {activation}, detail::exact};

/// What all reductions share, as a Primitive or a Composite. They work with the reduced axes kept.
template <class Base>
class ReductionOp : public Base {
 public:
  ReductionOp(const OpDef& def, const ReducedAxes& axes, bool keepdim)
      : Base(def), given_axes_(axes), keepdim_(keepdim) {}

  void validate(Inputs inputs) override {
    axes_ = given_axes_.resolve(this->name(), inputs[0].rank());
    std::sort(axes_.begin(), axes_.end());
    kept_shape_ = inputs[0].shape();
    for (const int64_t axis : axes_) count_ *= std::exchange(kept_shape_[axis], 1);
  }

  Attributes attributes() const override { return {{"axes", axes_}, {"keepdim", keepdim_}}; }

 protected:
  const Axes& axes() const { return axes_; }
  /// How many elements go into each result.
  int64_t count() const { return count_; }

  Shape output_shape() const {
    Shape shape = kept_shape_;
    for (int i = axes_.size() - 1; i >= 0 && !keepdim_; --i) shape.erase(static_cast<int>(axes_[i]));
    return shape;
  }

  Tensor as_output(const Tensor& kept) const { return ops::reshape(kept, output_shape()); }
  Tensor kept_grad(const Backward& call) const {
    return call.is_recorded() ? reshape(call.grad(), kept_shape_) : ops::reshape(call.grad(), kept_shape_);
  }

  Tensor reduce(Reducer reducer, const Tensor& x, DType dtype = DType::f32) const {
    return ops::reduce(reducer, x, axes_, dtype);
  }
  Tensor sum_of_squares(const Tensor& x) const {
    return reduce(Reducer::sum, ops::map(Formula::mul, DType::f32, x, x));
  }

 private:
  ReducedAxes given_axes_;
  bool keepdim_;
  Axes axes_;
  Shape kept_shape_;
  int64_t count_ = 1;
};

Tensor divided(const Tensor& x, double divisor, DType dtype) {
  return ops::map(Formula::div, dtype, x, ops::number(divisor));
}

class SumOrMean final : public ReductionOp<Primitive> {
 public:
  using ReductionOp::ReductionOp;

  Tensor forward(Forward& call) override {
    const DType dtype = is_floating(call.dtype()) ? call.dtype() : DType::i64;
    return as_output(reduce(is_mean() ? Reducer::mean : Reducer::sum, call.input(0), dtype));
  }

  void backward(Backward& call) override {
    const double divisor = is_mean() ? static_cast<double>(count()) : 1;
    const Shape& shape = call.input_shape(0);
    call.set_grad(0, call.is_recorded()
                         ? broadcast_to(kept_grad(call) / divisor, shape)
                         : view::broadcast_to(divided(kept_grad(call), divisor, call.grad_dtype(0)), shape));
  }

  Tensor averaged_terms(Device device) const override {
    return is_mean() && element_count(output_shape()) == 1
               ? ops::real_scalar(static_cast<double>(count()), device)
               : Tensor();
  }

 private:
  bool is_mean() const { return &def() == &mean_def; }
};

/// It multiplies halves, and so needs no division by a factor that may be zero for any gradient.
class Prod final : public ReductionOp<Composite> {
 public:
  using ReductionOp::ReductionOp;

  Tensors body(Inputs inputs) override {
    Tensor x = is_floating(inputs[0].dtype()) ? inputs[0] : cast(inputs[0], DType::i64);
    if (count() == 0) return {reshape(sum(x, axes()) + 1, output_shape())};
    for (const int64_t axis : axes()) {
      for (int64_t size = x.size(axis); size > 1; size = x.size(axis)) {
        const Tensors parts = split(x, {size / 2, size / 2, size % 2}, axis);
        x = size % 2 == 0 ? parts[0] * parts[1] : cat({parts[0] * parts[1], parts[2]}, axis);
      }
    }
    return {reshape(x, output_shape())};
  }
};

class Norm final : public ReductionOp<Composite> {
 public:
  using ReductionOp::ReductionOp;

  Tensors body(Inputs inputs) override {
    const Tensor squares = sum(inputs[0] * inputs[0], axes());
    // A vector of zeros has the gradient 0, where the root's slope is infinite.
    const Tensor is_zero = squares == 0;
    return {reshape(where(is_zero, 0, sqrt(where(is_zero, 1, squares))), output_shape())};
  }

 private:
  bool has_fused_kernel(const Forward& /*call*/) const override { return true; }

  Tensor fused_forward(Forward& call) override {
    const Tensor length = ops::map(Formula::sqrt, DType::f32, sum_of_squares(call.input(0)));
    call.save({length});
    return as_output(ops::cast(length, call.dtype()));
  }

  void fused_backward(Backward& call) override {
    const Tensor factor = ops::map(Formula::div_or_zero, DType::f32, kept_grad(call), call.saved(1));
    call.set_grad(0, ops::map(Formula::mul, call.grad_dtype(0), call.saved(0), factor));
  }
};

class Variance final : public ReductionOp<Composite> {
 public:
  Variance(const ReducedAxes& axes, const VarianceOptions& options)
      : ReductionOp(var_def, axes, options.keepdim), correction_(options.correction) {}

  Tensors body(Inputs inputs) override {
    // The mean of squares less the squared mean would cancel. The first mean was rounded, by much of the
    // spread if it is far from zero.
    const Tensor nearly_centred = inputs[0] - mean(inputs[0], axes(), /*keepdim=*/true);
    const Tensor centred = nearly_centred - mean(nearly_centred, axes(), /*keepdim=*/true);
    return {reshape(sum(centred * centred, axes()) / degrees_of_freedom(), output_shape())};
  }

 private:
  int64_t degrees_of_freedom() const { return count() - std::clamp(correction_, -max_elements, count()); }

  bool has_fused_kernel(const Forward& /*call*/) const override { return true; }

  Tensor fused_forward(Forward& call) override {
    const Tensor centred =
        ops::map(Formula::sub, DType::f32, call.input(0), reduce(Reducer::mean, call.input(0)));
    ops::map_into(Formula::sub, centred, centred, reduce(Reducer::mean, centred));
    call.replace_saved(0, centred);
    return as_output(
        divided(sum_of_squares(centred), static_cast<double>(degrees_of_freedom()), call.dtype()));
  }

  void fused_backward(Backward& call) override {
    const Tensor factor = divided(kept_grad(call), static_cast<double>(degrees_of_freedom()) / 2, DType::f32);
    call.set_grad(0, ops::map(Formula::mul, call.grad_dtype(0), call.saved(0), factor));
  }

  int64_t correction_;
};

class Extreme final : public ReductionOp<Primitive> {
 public:
  Extreme(const OpDef& def, Reducer reducer, const ReducedAxes& axes, bool keepdim)
      : ReductionOp(def, axes, keepdim), reducer_(reducer) {}

  void validate(Inputs inputs) override {
    ReductionOp::validate(inputs);
    if (count() == 0) throw Error(name(), ": cannot reduce an empty axis of the shape ", inputs[0].shape());
  }

  Tensor forward(Forward& call) override {
    if (reducer_ == Reducer::argmax || reducer_ == Reducer::argmin)
      return as_output(reduce(reducer_, call.input(0), DType::i64));
    const Tensor extreme = reduce(reducer_, call.input(0), call.dtype());
    call.save({call.input(0), extreme});
    return as_output(extreme);
  }

  void backward(Backward& call) override {
    const Tensor winners = ops::map(Formula::eq, DType::f32, call.saved(0), call.saved(1));
    const Tensor ties = reduce(Reducer::sum, winners);
    if (call.is_recorded()) return call.set_grad(0, winners * (kept_grad(call) / ties));
    call.set_grad(0, ops::map(Formula::mul, call.grad_dtype(0), winners,
                              ops::map(Formula::div, DType::f32, kept_grad(call), ties)));
  }

 private:
  Reducer reducer_;
};

}  // namespace

detail::OpList detail::reduction_ops() {
  return {&sum_def, &prod_def,      &any_def,  &all_def,  &mean_def,   &norm_def,
          &var_def, &logsumexp_def, &amax_def, &amin_def, &argmax_def, &argmin_def};
}

Tensor sum(const Tensor& x, const ReducedAxes& axes, bool keepdim) {
  return dispatch(std::make_unique<SumOrMean>(sum_def, axes, keepdim), {x});
}

Tensor prod(const Tensor& x, const ReducedAxes& axes, bool keepdim) {
  return dispatch(std::make_unique<Prod>(prod_def, axes, keepdim), {x});
}

Tensor any(const Tensor& x, const ReducedAxes& axes, bool keepdim) {
  return composite(any_def, {x}, [axes = axes.resolve("any", x.rank()), keepdim](Inputs in) {
    return sum(in[0] != 0, axes, keepdim) > 0;
  });
}

Tensor all(const Tensor& x, const ReducedAxes& axes, bool keepdim) {
  return composite(all_def, {x}, [axes = axes.resolve("all", x.rank()), keepdim](Inputs in) {
    return sum(in[0] == 0, axes, keepdim) == 0;
  });
}

Tensor mean(const Tensor& x, const ReducedAxes& axes, bool keepdim) {
  return dispatch(std::make_unique<SumOrMean>(mean_def, axes, keepdim), {x});
}

Tensor norm(const Tensor& x, const ReducedAxes& axes, bool keepdim) {
  return dispatch(std::make_unique<Norm>(norm_def, axes, keepdim), {x});
}

Tensor var(const Tensor& x, const ReducedAxes& axes, const VarianceOptions& options) {
  return dispatch(std::make_unique<Variance>(axes, options), {x});
}

Tensor logsumexp(const Tensor& x, const ReducedAxes& axes, bool keepdim) {
  return composite(logsumexp_def, {x}, [axes = axes.resolve("logsumexp", x.rank()), keepdim](Inputs inputs) {
    const Tensor& scores = inputs[0];
    if (scores.numel() == 0) return log(sum(scores, axes, keepdim));
    // Taking off the largest keeps every exponential at most 1, and changes neither the result nor its
    // gradient.
    const Tensor largest = amax(scores.detach(), axes, /*keepdim=*/true);
    const Tensor shift = where(isfinite(largest), largest, 0);
    const Tensor total = sum(exp(scores - shift), axes, keepdim);
    return log(total) + reshape(shift, total.shape());
  });
}

Tensor amax(const Tensor& x, const ReducedAxes& axes, bool keepdim) {
  return dispatch(std::make_unique<Extreme>(amax_def, Reducer::max, axes, keepdim), {x});
}

Tensor amin(const Tensor& x, const ReducedAxes& axes, bool keepdim) {
  return dispatch(std::make_unique<Extreme>(amin_def, Reducer::min, axes, keepdim), {x});
}

Tensor argmax(const Tensor& x, const ReducedAxes& axes, bool keepdim) {
  return dispatch(std::make_unique<Extreme>(argmax_def, Reducer::argmax, axes, keepdim), {x});
}

Tensor argmin(const Tensor& x, const ReducedAxes& axes, bool keepdim) {
  return dispatch(std::make_unique<Extreme>(argmin_def, Reducer::argmin, axes, keepdim), {x});
}

}  // namespace mantissa
