#include "functions/products/product.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"
#include "mantissa/ops/softmax.h"

namespace mantissa {
namespace {

using ops::Formula;

constexpr OpDef linear_loss_def{"linear_cross_entropy",
                                PrecisionClass::lower,
                                {Role::activation, Role::weight, Role::bias, Role::index},
                                {.kind = OpKind::loss, .uses_rounder = true}};

/// It takes the rows in blocks. A sum's gradients are found along with the loss, while each block's logits
/// are at hand, and backward only scales them. In f16 they need the loss scale first, and for a loss of each
/// row its own gradient, so backward then finds the logits again.
class LinearLoss final : public Composite {
 public:
  explicit LinearLoss(const LinearCrossEntropyOptions& options)
      : Composite(linear_loss_def),
        options_{.ignore_index = options.ignore_index,
                 .reduction = options.reduction,
                 .label_smoothing = options.label_smoothing} {}

  void validate(Inputs inputs) override {
    const Tensor &x = inputs[0], &weight = inputs[1], &targets = inputs[3];
    if (x.rank() == 0 || weight.rank() != 2 || x.size(-1) != weight.size(1) ||
        targets.shape() != x.shape().slice(0, x.rank() - 1)) {
      throw Error(name(), ": needs inputs [..., in], a weight [classes, in] and targets [...], but got ",
                  x.shape(), ", ", weight.shape(), " and ", targets.shape());
    }
    detail::check_bias(name(), weight, inputs[2]);
    detail::check_integers(name(), "integer targets", targets);
    detail::check_class_loss(name(), options_.reduction, options_.label_smoothing);
  }

  detail::Tensors body(Inputs inputs) override {
    const Tensor& targets = inputs[3];
    count_targets(targets);
    const Tensor rows = reshape(inputs[0], {targets.numel(), inputs[0].size(-1)});
    const Tensor loss = cross_entropy(linear(rows, inputs[1], inputs[2]), flatten(targets), options_);
    return {options_.reduction == Reduction::none ? reshape(loss, targets.shape()) : loss};
  }

  Tensor averaged_terms(Device /*device*/) const override { return count_; }
  double multiplications(Inputs inputs, const Tensor& /*output*/) const override {
    return static_cast<double>(inputs[3].numel()) * static_cast<double>(inputs[1].numel());
  }

 private:
  using Wanted = std::array<bool, 3>;
  struct Pass {
    Tensor losses;
    detail::Bilinear::Gradients gradients;  ///< In f32.
  };

  /// A recipe scales whole tensors.
  bool has_fused_kernel(const Forward& call) const override {
    return call.rounder().rounding() == nullptr && call.input(3).numel() > 0;
  }

  Tensor fused_forward(Forward& call) override {
    count_targets(call.input(3));
    is_early_ = options_.reduction != Reduction::none && call.dtype() != DType::f16;
    Wanted wanted{};
    for (size_t i = 0; is_early_ && i < wanted.size(); ++i) wanted[i] = call.needs_grad(i);
    const Tensor one = ops::real_scalar(1, call.input(0).device());
    const auto [losses, gradients] = run(call.inputs(), wanted, one);
    call.save({gradients[0], gradients[1], gradients[2]});
    if (options_.reduction == Reduction::none) return ops::reshape(losses, call.input(3).shape());
    return averaged(ops::sum_to(losses, {}, DType::f32));
  }

  void fused_backward(Backward& call) override {
    const Tensor grad = averaged(call.grad());
    const Wanted wanted{call.needs_grad(0), call.needs_grad(1), call.needs_grad(2)};
    Pass pass;
    if (!is_early_)
      pass = run(std::array{call.saved(0), call.saved(1), call.saved(2), call.saved(3)}, wanted, grad);
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i]) continue;
      const Tensor found =
          is_early_ ? ops::map(Formula::mul, call.grad_dtype(i), call.saved(4 + i), grad) : pass.gradients[i];
      call.set_grad(i, ops::reshape(found, call.input_shape(i)));
    }
  }

  void count_targets(const Tensor& targets) {
    if (options_.reduction == Reduction::mean)
      count_ = sum(cast(targets != options_.ignore_index, DType::f32));
  }

  Tensor averaged(const Tensor& sum) const {
    return count_.defined() ? ops::map(Formula::div_or_zero, DType::f32, sum, count_) : sum;
  }

  /// A block's logits may be as large as the weight, whose gradient each block passes over.
  static int64_t block_rows(int64_t rows, const Tensor& weight) {
    const int64_t logits = int64_t{1} << (weight.device() == Device::cpu ? 22 : 26);
    const int64_t most = std::max(
        {logits / std::max<int64_t>(weight.size(0), 1), std::min<int64_t>(weight.size(1), 1024), int64_t{1}});
    const int64_t blocks = (rows - 1) / most + 1;
    return (rows - 1) / blocks + 1;
  }

  /// `grad` broadcasts to the targets.
  Pass run(Inputs inputs, const Wanted& wanted, const Tensor& grad) const {
    const Tensor &weight = inputs[1], targets = ops::reshape(inputs[3], {-1});
    const int64_t rows = targets.numel(), size = block_rows(rows, weight);
    const Tensor x = ops::reshape(inputs[0], {rows, weight.size(1)});
    const Tensor row_grads = ops::reshape(view::broadcast_to(grad, inputs[3].shape()), {rows});
    const TensorOptions wide{DType::f32, x.device()};
    Pass pass{Tensor::empty({rows}, wide), {wanted[0] ? Tensor::empty(x.shape(), wide) : Tensor()}};
    const auto add = [](Tensor& total, const Tensor& term) {
      if (total.defined()) return ops::map_into(Formula::add, total, total, term);
      total = term;
    };
    for (int64_t first = 0; first < rows; first += size) {
      const auto part = [&](const Tensor& whole) { return view::slice(whole, 0, first, first + size); };
      const Tensor block = part(x);
      const detail::LinearKernels kernels(block.shape(), weight.shape(), {block.size(0), weight.size(0)});
      detail::Product product(kernels, {});
      ops::Classification problem{.scores = product.output(block, weight, x.dtype(), inputs[2]),
                                  .targets = part(targets),
                                  .ignore_index = options_.ignore_index,
                                  .label_smoothing = static_cast<float>(options_.label_smoothing),
                                  .first_position = first};
      const ops::RowLosses found = ops::classification_loss(problem);
      ops::copy(found.losses, part(pass.losses));
      if (wanted == Wanted{}) continue;
      const Tensor slopes = ops::classification_loss_backward(problem, found.normalisers, part(row_grads));
      problem.scores = {};
      if (wanted[0]) ops::copy(product.input_gradient(slopes, {weight}, DType::f32), part(pass.gradients[0]));
      if (wanted[1]) add(pass.gradients[1], product.weight_gradient(slopes, {block}, DType::f32));
      if (wanted[2]) add(pass.gradients[2], ops::reduce(ops::Reducer::sum, slopes, {0}, DType::f32));
    }
    return pass;
  }

  CrossEntropyOptions options_;
  Tensor count_;
  bool is_early_ = false;
};

}  // namespace

detail::OpList detail::linear_loss_ops() { return {&linear_loss_def}; }

Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& targets,
                            const LinearCrossEntropyOptions& options) {
  return dispatch(std::make_unique<LinearLoss>(options), {x, weight, options.bias, targets});
}

}  // namespace mantissa
