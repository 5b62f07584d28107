#include "mantissa/autograd/functions/losses.h"

#include "functions/families.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/reduce.h"
#include "mantissa/ops/softmax.h"

namespace mantissa {
namespace {

using detail::Tensors;
using ops::Formula;
using enum PrecisionClass;
using enum Role;

constexpr OpTraits class_loss{.kind = OpKind::loss, .widens_itself = true};
constexpr OpDef cross_entropy_def{"cross_entropy", fp32, {activation, Role::index, activation}, class_loss};
constexpr OpDef nll_def{"nll_loss", fp32, {activation, Role::index, activation}, class_loss};

Tensor total(const Tensor& terms, DType dtype = DType::f32) { return ops::sum_to(terms, {}, dtype); }

/// Cross-entropy and NLL, which differ only in what their scores are. Input 3, if there is one, is
/// probabilities that take the place of the targets.
class ClassificationLoss final : public Composite {
 public:
  ClassificationLoss(const OpDef& def, int64_t ignore_index, Reduction reduction, double smoothing)
      : Composite(def), ignore_index_(ignore_index), reduction_(reduction), smoothing_(smoothing) {}

  void validate(Inputs inputs) override {
    const Tensor& scores = inputs[0];
    const Tensor& targets = inputs[1];
    const Tensor& weights = inputs[2];
    if (scores.rank() == 0)
      throw Error(name(), ": the scores need an axis of classes, but their shape is []");
    class_axis_ = scores.rank() == 1 ? 0 : 1;
    Shape rows = scores.shape();
    rows.erase(class_axis_);
    if (has_probabilities(inputs)) {
      if (ignore_index_ >= 0) throw Error(name(), ": targets that are probabilities take no ignore_index");
      if (reduction_ == Reduction::mean)
        total_weight_ = ops::real_scalar(static_cast<double>(element_count(rows)), scores.device());
    } else if (is_floating(targets.dtype()) || targets.shape() != rows) {
      throw Error(name(), ": scores of shape ", scores.shape(), " need integer targets of shape ", rows,
                  ", but got ", targets.dtype(), " of shape ", targets.shape());
    }
    detail::check_class_loss(name(), reduction_, smoothing_);
    if (weights.defined() && weights.shape() != Shape{scores.size(class_axis_)}) {
      throw Error(name(), ": there are ", scores.size(class_axis_),
                  " classes, but their weights have the shape ", weights.shape());
    }
  }

  Tensors body(Inputs inputs) override {
    const Tensor& weights = inputs[2];
    const int64_t classes = inputs[0].size(class_axis_);
    const Tensor scores = move_axis(inputs[0], class_axis_, inputs[0].rank() - 1, permute);
    const Tensor log_probabilities = &def() == &cross_entropy_def ? log_softmax(scores, -1) : scores;
    if (has_probabilities(inputs)) return {soft_loss(log_probabilities, inputs[3], weights)};
    const Tensor counts = inputs[1] != ignore_index_;
    const Tensor targets = where(counts, cast(inputs[1], DType::i64), 0);
    const auto at_targets = [&](const Tensor& by_class) {
      return squeeze(gather(broadcast_to(by_class, scores.shape()), -1, unsqueeze(targets, -1)), -1);
    };
    const Tensor weighted = weights.defined() ? log_probabilities * weights : log_probabilities;
    Tensor losses = (smoothing_ - 1) * at_targets(weighted);
    if (smoothing_ > 0) losses = losses - smoothing_ / static_cast<double>(classes) * sum(weighted, -1);
    losses = where(counts, losses, 0);
    if (reduction_ != Reduction::mean) return {reduction_ == Reduction::sum ? sum(losses) : losses};
    const Tensor total_weight = sum(weights.defined() ? where(counts, at_targets(weights), 0) : counts);
    return {sum(losses) / where(total_weight == 0, INFINITY, total_weight)};
  }

  Tensor averaged_terms(Device /*device*/) const override { return total_weight_; }

 private:
  static bool has_probabilities(Inputs inputs) { return inputs.size() > 3; }

  /// The classes of `log_probabilities` are last.
  Tensor soft_loss(const Tensor& log_probabilities, const Tensor& targets, const Tensor& weights) const {
    Tensor shares = move_axis(targets, class_axis_, targets.rank() - 1, permute);
    if (smoothing_ > 0)
      shares = shares * (1 - smoothing_) + smoothing_ / static_cast<double>(shares.size(-1));
    if (weights.defined()) shares = shares * weights;
    const Tensor is_ruled_out = logical_and(shares == 0, log_probabilities == -INFINITY);
    const Tensor losses = -sum(shares * where(is_ruled_out, 0, log_probabilities), -1);
    if (reduction_ != Reduction::mean) return reduction_ == Reduction::sum ? sum(losses) : losses;
    return sum(losses) / std::max<int64_t>(losses.numel(), 1);
  }

  bool has_fused_kernel(const Forward& call) const override { return !has_probabilities(call.inputs()); }

  Tensor fused_forward(Forward& call) override {
    if (call.needs_grad(2)) throw Error(name(), ": class weights take no gradient; detach() them");
    const ops::RowLosses rows =
        ops::classification_loss(problem(call.input(0), call.input(1), call.input(2)));
    call.save({rows.normalisers});
    total_weight_ = reduction_ == Reduction::mean ? total(rows.weights) : Tensor();
    if (reduction_ == Reduction::none) return ops::cast(rows.losses, call.dtype());
    if (reduction_ == Reduction::sum) return total(rows.losses, call.dtype());
    return ops::map(Formula::div_or_zero, call.dtype(), total(rows.losses), total_weight_);
  }

  void fused_backward(Backward& call) override {
    const Tensor row_grad = reduction_ == Reduction::mean
                                ? ops::map(Formula::div_or_zero, DType::f32, call.grad(), total_weight_)
                                : call.grad();
    const Tensor gradient = ops::classification_loss_backward(
        problem(call.saved(0), call.saved(1), call.saved(2)), call.saved(3), row_grad);
    call.set_grad(0, move_axis(gradient, gradient.rank() - 1, class_axis_));
  }

  static Tensor move_axis(const Tensor& tensor, int from, int to,
                          Tensor (*reorder)(const Tensor&, const Axes&) = view::permute) {
    return from == to ? tensor : reorder(tensor, detail::moving_axis(tensor.rank(), from, to));
  }

  ops::Classification problem(const Tensor& scores, const Tensor& targets, const Tensor& weights) const {
    return {.scores = move_axis(scores, class_axis_, scores.rank() - 1),
            .targets = targets,
            .class_weights = weights,
            .scores_are_logits = &def() == &cross_entropy_def,
            .ignore_index = ignore_index_,
            .label_smoothing = static_cast<float>(smoothing_)};
  }

  int64_t ignore_index_;
  Reduction reduction_;
  double smoothing_;
  int class_axis_ = 0;
  Tensor total_weight_;
};

}  // namespace

detail::OpList detail::loss_ops() { return {&cross_entropy_def, &nll_def}; }

Tensor cross_entropy(const Tensor& logits, const Tensor& targets, const CrossEntropyOptions& options) {
  auto op = std::make_unique<ClassificationLoss>(cross_entropy_def, options.ignore_index, options.reduction,
                                                 options.label_smoothing);
  if (logits.defined() && is_floating(targets.dtype()) && targets.shape() == logits.shape())
    return dispatch(std::move(op), {logits, Tensor(), options.weight, targets});
  return dispatch(std::move(op), {logits, targets, options.weight});
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& targets, const NllOptions& options) {
  return dispatch(std::make_unique<ClassificationLoss>(nll_def, options.ignore_index, options.reduction, 0),
                  {log_probabilities, targets, options.weight});
}

}  // namespace mantissa
