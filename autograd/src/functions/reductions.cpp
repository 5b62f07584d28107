#include "mantissa/autograd/functions/reductions.h"

#include <algorithm>
#include <utility>

#include "families.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"

namespace mantissa {
namespace {

using ops::Formula;
using ops::Reducer;
using enum PrecisionClass;
using enum Role;

constexpr OpDef sum_def{"sum", fp32, {activation}, detail::keeps_integers};
constexpr OpDef mean_def{"mean", fp32, {activation}, detail::floats_integers};
constexpr OpDef norm_def{"norm", fp32, {activation}, detail::floats_integers};
constexpr OpDef var_def{"var", fp32, {activation}, detail::floats_integers};
constexpr OpDef amax_def{"amax", as_is, {activation}, detail::keeps_integers};
constexpr OpDef amin_def{"amin", as_is, {activation}, detail::keeps_integers};
constexpr OpDef argmax_def{"argmax", as_is, {activation}, detail::exact};
constexpr OpDef argmin_def{"argmin", as_is, {activation}, detail::exact};

/// What all reductions share. Subclasses see results and gradients with the reduced axes kept.
class ReductionOp : public Op {
 public:
  ReductionOp(const OpDef& def, const ReducedAxes& axes, bool keepdim)
      : Op(def), given_axes_(axes), keepdim_(keepdim) {}

  void validate(Inputs inputs) override {
    axes_ = given_axes_.resolve(name(), inputs[0].rank());
    std::sort(axes_.begin(), axes_.end());
    kept_shape_ = inputs[0].shape();
    for (const int64_t axis : axes_) count_ *= std::exchange(kept_shape_[axis], 1);
  }

  Tensor forward(Forward& call) final {
    const Tensor kept = value(call);
    Shape shape = kept_shape_;
    for (int i = axes_.size() - 1; i >= 0 && !keepdim_; --i) shape.erase(static_cast<int>(axes_[i]));
    return ops::reshape(kept, shape);
  }

  void backward(Backward& call) final {
    call.set_grad(0, gradient(call, ops::reshape(call.grad(), kept_shape_)));
  }

  Attributes attributes() const override { return {{"axes", axes_}, {"keepdim", Dims{keepdim_ ? 1 : 0}}}; }

 protected:
  virtual Tensor value(Forward& call) = 0;
  virtual Tensor gradient(Backward& call, const Tensor& grad) = 0;

  Tensor reduce(Reducer reducer, const Tensor& x, DType dtype = DType::f32) const {
    return ops::reduce(reducer, x, axes_, dtype);
  }
  Tensor sum_of_squares(const Tensor& x) const {
    return reduce(Reducer::sum, ops::map(Formula::mul, DType::f32, x, x));
  }
  /// How many elements go into each result.
  int64_t count() const { return count_; }

 private:
  ReducedAxes given_axes_;
  bool keepdim_;
  Axes axes_;
  Shape kept_shape_;
  int64_t count_ = 1;
};

Tensor divided(const Tensor& x, double divisor, DType dtype) {
  return ops::map(Formula::div, dtype, x, ops::real_scalar(divisor, x.device()));
}

class SumOrMean final : public ReductionOp {
 public:
  using ReductionOp::ReductionOp;

  Tensor averaged_terms(const Tensor& output) const override {
    return is_mean() && output.numel() == 1 ? ops::real_scalar(static_cast<double>(count()), output.device())
                                            : Tensor();
  }

 private:
  bool is_mean() const { return &def() == &mean_def; }

  Tensor value(Forward& call) override {
    const DType dtype = is_floating(call.dtype()) ? call.dtype() : DType::i64;
    return reduce(is_mean() ? Reducer::mean : Reducer::sum, call.input(0), dtype);
  }

  Tensor gradient(Backward& call, const Tensor& grad) override {
    const Tensor share = divided(grad, is_mean() ? static_cast<double>(count()) : 1, call.grad_dtype(0));
    return view::broadcast_to(share, call.input_shape(0));
  }
};

class Norm final : public ReductionOp {
 public:
  using ReductionOp::ReductionOp;

 private:
  Tensor value(Forward& call) override {
    const Tensor length = ops::map(Formula::sqrt, DType::f32, sum_of_squares(call.input(0)));
    call.save({call.input(0), length});
    return ops::cast(length, call.dtype());
  }

  Tensor gradient(Backward& call, const Tensor& grad) override {
    const Tensor factor = ops::map(Formula::div_or_zero, DType::f32, grad, call.saved(1));
    return ops::map(Formula::mul, call.grad_dtype(0), call.saved(0), factor);
  }
};

class Variance final : public ReductionOp {
 public:
  Variance(const ReducedAxes& axes, const VarianceOptions& options)
      : ReductionOp(var_def, axes, options.keepdim), correction_(options.correction) {}

  Attributes attributes() const override {
    Attributes all = ReductionOp::attributes();
    all["degrees_of_freedom"] = Dims{static_cast<int64_t>(degrees_of_freedom())};
    return all;
  }

 private:
  double degrees_of_freedom() const {
    return std::max(0.0, static_cast<double>(count()) - static_cast<double>(correction_));
  }

  Tensor value(Forward& call) override {
    // Two passes: the mean of squares less the squared mean would cancel.
    const Tensor centred =
        ops::map(Formula::sub, DType::f32, call.input(0), reduce(Reducer::mean, call.input(0)));
    // That mean was rounded, by much of the spread if it is far from zero.
    ops::map_into(Formula::sub, centred, centred, reduce(Reducer::mean, centred));
    call.save({centred});
    return divided(sum_of_squares(centred), degrees_of_freedom(), call.dtype());
  }

  Tensor gradient(Backward& call, const Tensor& grad) override {
    return ops::map(Formula::mul, call.grad_dtype(0), call.saved(0),
                    divided(grad, degrees_of_freedom() / 2, DType::f32));
  }

  int64_t correction_;
};

class Extreme final : public ReductionOp {
 public:
  Extreme(const OpDef& def, Reducer reducer, const ReducedAxes& axes, bool keepdim)
      : ReductionOp(def, axes, keepdim), reducer_(reducer) {}

  void validate(Inputs inputs) override {
    ReductionOp::validate(inputs);
    if (count() == 0) throw Error(name(), ": cannot reduce an empty axis of the shape ", inputs[0].shape());
  }

 private:
  Tensor value(Forward& call) override {
    if (reducer_ == Reducer::argmax || reducer_ == Reducer::argmin)
      return reduce(reducer_, call.input(0), DType::i64);
    Tensor extreme = reduce(reducer_, call.input(0), call.dtype());
    call.save({call.input(0), extreme});
    return extreme;
  }

  Tensor gradient(Backward& call, const Tensor& grad) override {
    const Tensor winners = ops::map(Formula::eq, DType::f32, call.saved(0), call.saved(1));
    const Tensor share = ops::map(Formula::div, DType::f32, grad, reduce(Reducer::sum, winners));
    return ops::map(Formula::mul, call.grad_dtype(0), winners, share);
  }

  Reducer reducer_;
};

}  // namespace

detail::OpList detail::reduction_ops() {
  return {&sum_def, &mean_def, &norm_def, &var_def, &amax_def, &amin_def, &argmax_def, &argmin_def};
}

Tensor sum(const Tensor& x, const ReducedAxes& axes, bool keepdim) {
  return dispatch(std::make_unique<SumOrMean>(sum_def, axes, keepdim), {x});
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
