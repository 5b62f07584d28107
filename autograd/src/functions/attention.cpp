#include "mantissa/autograd/functions/attention.h"

#include <cmath>

#include "families.h"
#include "product_operands.h"

#include "mantissa/ops/creation.h"
#include "mantissa/ops/dropout.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/softmax.h"

namespace mantissa {
namespace {

using detail::multiply;
using detail::sums_last_axis;
using detail::sums_rows;
using detail::transposed;
using ops::Formula;
using enum Role;

constexpr OpDef attention_def{
    "attention", PrecisionClass::lower, {activation, activation, activation, Role::index}, detail::product};
constexpr ops::SoftmaxKind probabilities = ops::SoftmaxKind::probabilities;

/// One of the op's two products, a b, which a recipe rounds as it does matmul.
struct Product {
  Rounder rounder;
  Tensor a, b;

  Tensor value(DType dtype) const {
    const ops::Quantized left = rounder.operand(Site::forward_input, a, sums_last_axis);
    return multiply(left, rounder.operand(Site::forward_weight, b, sums_rows), dtype);
  }

  Tensor gradient_of_a(const Tensor& grad, DType dtype) const {
    const ops::Quantized left = rounder.operand(Site::input_gradient_grad, grad, sums_last_axis);
    return multiply(left, transposed(rounder.operand(Site::input_gradient_weight, b, sums_last_axis)), dtype);
  }

  /// The gradient of b, or with `flipped` that of its transpose, row-major in either case.
  Tensor gradient_of_b(const Tensor& grad, DType dtype, bool flipped) const {
    const ops::Quantized g = rounder.operand(Site::weight_gradient_grad, grad, sums_rows);
    const ops::Quantized input = rounder.operand(Site::weight_gradient_input, a, sums_rows);
    return flipped ? multiply(transposed(g), input, dtype) : multiply(transposed(input), g, dtype);
  }
};

Tensor causal_mask(int64_t queries, int64_t keys, Device device) {
  const Tensor times = ops::map(Formula::add, DType::i64, arange(queries, {DType::i64, device}),
                                ops::integer_scalar(keys - queries, device));
  return ops::map(Formula::le, DType::boolean, arange(keys, {DType::i64, device}),
                  ops::reshape(times, {queries, 1}));
}

class Attention final : public Op {
 public:
  explicit Attention(const AttentionOptions& options)
      : Op(attention_def), causal_(options.causal), dropout_(options.dropout), given_scale_(options.scale) {}

  void validate(Inputs inputs) override {
    const Shape& query = inputs[0].shape();
    const Shape& key = inputs[1].shape();
    const Shape& value = inputs[2].shape();
    const int rank = query.size();
    if (rank < 2 || key.size() != rank || value.size() != rank ||
        query.slice(0, rank - 2) != key.slice(0, rank - 2) || query.back() != key.back() ||
        key.slice(0, rank - 1) != value.slice(0, rank - 1)) {
      throw Error(
          "attention: needs [..., queries, depth], [..., keys, depth] and [..., keys, width], but got ",
          query, ", ", key, " and ", value);
    }
    Shape scores = query;
    scores.back() = key[rank - 2];
    if (const Tensor& mask = inputs[3];
        mask.defined() &&
        (mask.dtype() != DType::boolean || broadcast_shapes(name(), scores, mask.shape()) != scores)) {
      throw Error("attention: the mask must be bool and broadcast to ", scores, ", but is ", mask.dtype(),
                  " of shape ", mask.shape());
    }
    detail::check_probability(name(), dropout_);
    scale_ = given_scale_.value_or(1 / std::sqrt(std::max<int64_t>(query.back(), 1)));
  }

  Tensor forward(Forward& call) override {
    // Heads are usually strided views, which each product would otherwise pack for itself.
    const Tensor query = ops::contiguous(call.input(0));
    const Tensor key = ops::contiguous(call.input(1));
    const Tensor value = ops::contiguous(call.input(2));
    const Tensor weights =
        weigh(Product{call.rounder(), query, transposed(key)}.value(DType::f32), call.input(3));
    if (dropout_ > 0) mask_ = ops::draw_dropout_mask(dropout_, weights.numel());
    call.save({query, key, value, weights});
    return Product{call.rounder().for_product(1), dropped(weights), value}.value(call.dtype());
  }

  void backward(Backward& call) override {
    const Tensor grad = ops::contiguous(call.grad());
    const Tensor& weights = call.saved(3);
    const Product mixing{call.rounder().for_product(1), dropped(weights), call.saved(2)};
    if (call.needs_grad(2))
      call.set_grad(2, mixing.gradient_of_b(grad, call.grad_dtype(2), /*flipped=*/false));
    if (!call.needs_grad(0) && !call.needs_grad(1)) return;

    const Tensor score_grad = ops::softmax_backward(
        probabilities, dropped(mixing.gradient_of_a(grad, DType::f32)), weights, weights.rank() - 1);
    ops::map_into(Formula::mul, score_grad, score_grad, ops::real_scalar(scale_, grad.device()));
    const Product scoring{call.rounder(), call.saved(0), transposed(call.saved(1))};
    if (call.needs_grad(0)) call.set_grad(0, scoring.gradient_of_a(score_grad, call.grad_dtype(0)));
    if (call.needs_grad(1))
      call.set_grad(1, scoring.gradient_of_b(score_grad, call.grad_dtype(1), /*flipped=*/true));
  }

  Attributes attributes() const override {
    return {{"causal", Dims{causal_ ? 1 : 0}}, {"scale", scale_}, {"dropout", dropout_}};
  }

 private:
  Tensor weigh(const Tensor& scores, Tensor visible) const {
    const Device device = scores.device();
    if (causal_) {
      const Tensor earlier = causal_mask(scores.size(-2), scores.size(-1), device);
      visible =
          visible.defined() ? ops::map(Formula::logical_and, DType::boolean, visible, earlier) : earlier;
    }
    ops::map_into(Formula::masked_score, scores, scores,
                  visible.defined() ? visible : ops::real_scalar(1, device),
                  ops::real_scalar(scale_, device));
    Tensor weights = ops::softmax(probabilities, scores, scores.rank() - 1);
    // A row with no visible key is NaN until here.
    if (visible.defined())
      ops::map_into(Formula::where, weights, visible, weights, ops::real_scalar(0, device));
    return weights;
  }

  Tensor dropped(const Tensor& weights) const {
    if (dropout_ == 0) return weights;
    return ops::reshape(ops::dropout(ops::reshape(weights, {weights.numel()}), mask_, DType::f32),
                        weights.shape());
  }

  bool causal_;
  double dropout_;
  std::optional<double> given_scale_;
  double scale_ = 1;
  ops::DropoutMask mask_;
};

}  // namespace

detail::OpList detail::attention_ops() { return {&attention_def}; }

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  return dispatch(std::make_unique<Attention>(options), {query, key, value, options.mask});
}

}  // namespace mantissa
