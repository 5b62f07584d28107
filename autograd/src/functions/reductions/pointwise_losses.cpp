#include "functions/families.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"

namespace mantissa {
namespace {

using ops::Formula;

constexpr OpDef loss_def(std::string_view name) {
  return {name, PrecisionClass::fp32, {Role::activation}, {.kind = OpKind::loss}};
}

constexpr OpDef mse_def = loss_def("mse_loss"), l1_def = loss_def("l1_loss"),
                huber_def = loss_def("huber_loss");
constexpr OpDef binary_def = loss_def("binary_cross_entropy_with_logits"), kl_div_def = loss_def("kl_div");

/// A loss with a term for each prediction. Inputs after the targets are weights.
class PointwiseLoss : public Composite {
 public:
  using Terms = std::function<Tensor(Inputs)>;

  PointwiseLoss(const OpDef& def, Reduction reduction, Terms terms)
      : Composite(def), reduction_(reduction), terms_(std::move(terms)) {}

  void validate(Inputs inputs) final {
    const Shape& shape = inputs[0].shape();
    if (inputs[1].shape() != shape)
      throw Error(name(), ": the predictions have the shape ", shape, ", but the targets have ",
                  inputs[1].shape());
    for (const Tensor& weight : inputs.subspan(2))
      detail::check_broadcasts_to(name(), "weight", weight, shape);
    if (reduction_ == Reduction::mean) divisor_ = static_cast<double>(inputs[0].numel());
    if (reduction_ == Reduction::batchmean && !shape.empty()) divisor_ = static_cast<double>(shape[0]);
  }

  detail::Tensors body(Inputs inputs) final {
    const Tensor terms = terms_(inputs);
    if (reduction_ == Reduction::none || reduction_ == Reduction::mean)
      return {is_reduced() ? mean(terms) : terms};
    return {reduction_ == Reduction::sum || terms.rank() == 0 ? sum(terms) : sum(mean(terms, 0))};
  }

  Tensor averaged_terms(Device device) const final {
    return is_reduced() && reduction_ != Reduction::sum ? ops::real_scalar(divisor_, device) : Tensor();
  }

 protected:
  bool is_reduced() const { return reduction_ != Reduction::none; }
  double divisor() const { return divisor_; }

 private:
  Reduction reduction_;
  Terms terms_;
  double divisor_ = 1;
};

class SquaredError final : public PointwiseLoss {
 public:
  explicit SquaredError(Reduction reduction) : PointwiseLoss(mse_def, reduction, squares) {}

 private:
  static Tensor squares(Inputs inputs) {
    const Tensor error = inputs[0] - inputs[1];
    return error * error;
  }

  bool has_fused_kernel(const Forward& /*call*/) const override { return true; }

  Tensor fused_forward(Forward& call) override {
    const Tensor error = ops::map(Formula::sub, DType::f32, call.input(0), call.input(1));
    // Only their difference matters, and one tensor takes less memory than two.
    call.replace_saved(0, error);
    call.replace_saved(1, view::broadcast_to(ops::real_scalar(0, error.device()), error.shape()));
    if (!is_reduced()) return ops::map(Formula::mul, call.dtype(), error, error);
    const Tensor sum = ops::sum_to(ops::map(Formula::mul, DType::f32, error, error), {}, DType::f32);
    return ops::map(Formula::div, call.dtype(), sum, ops::number(divisor()));
  }

  void fused_backward(Backward& call) override {
    const Tensor& error = call.saved(0);
    for (size_t input = 0; input < 2; ++input) {
      if (!call.needs_grad(input)) continue;
      const Tensor slope = ops::number((input == 0 ? 2 : -2) / divisor());
      const Tensor factor = ops::map(Formula::mul, DType::f32, call.grad(), slope);
      call.set_grad(input, ops::map(Formula::mul, call.grad_dtype(input), error, factor));
    }
  }
};

Tensor pointwise_loss(const OpDef& def, Reduction reduction, const detail::Tensors& inputs,
                      PointwiseLoss::Terms terms) {
  return dispatch(std::make_unique<PointwiseLoss>(def, reduction, std::move(terms)), inputs);
}

}  // namespace

detail::OpList detail::pointwise_loss_ops() {
  return {&mse_def, &l1_def, &huber_def, &binary_def, &kl_div_def};
}

Tensor mse_loss(const Tensor& predictions, const Tensor& targets, Reduction reduction) {
  return dispatch(std::make_unique<SquaredError>(reduction), {predictions, targets});
}

Tensor l1_loss(const Tensor& predictions, const Tensor& targets, Reduction reduction) {
  return pointwise_loss(l1_def, reduction, {predictions, targets},
                        [](Inputs in) { return abs(in[0] - in[1]); });
}

Tensor huber_loss(const Tensor& predictions, const Tensor& targets, const HuberOptions& options) {
  const double delta = options.delta;
  if (!(delta > 0)) throw Error("huber_loss: delta must be positive, but is ", delta);
  return pointwise_loss(huber_def, options.reduction, {predictions, targets}, [delta](Inputs in) {
    const Tensor error = in[0] - in[1], bounded = clamp(error, -delta, delta);
    return bounded * (error - 0.5 * bounded);
  });
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        const BinaryCrossEntropyOptions& options) {
  return pointwise_loss(
      binary_def, options.reduction, {logits, targets, options.weight, options.pos_weight}, [](Inputs in) {
        const auto weighted = [](const Tensor& x, const Tensor& weight) {
          return weight.defined() ? x * weight : x;
        };
        return weighted(weighted(in[1], in[3]) * softplus(-in[0]) + (1 - in[1]) * softplus(in[0]), in[2]);
      });
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& targets, const KlDivOptions& options) {
  return pointwise_loss(
      kl_div_def, options.reduction, {log_probabilities, targets}, [is_log = options.log_target](Inputs in) {
        const Tensor shares = is_log ? exp(in[1]) : in[1], is_zero = shares == 0;
        const Tensor logs = is_log ? where(is_zero, 0, in[1]) : log(where(is_zero, 1, shares));
        return shares * (logs - where(logical_and(is_zero, in[0] == -INFINITY), 0, in[0]));
      });
}

}  // namespace mantissa
