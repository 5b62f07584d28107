#include "mantissa/autograd/functions/attention.h"

#include <cmath>

#include "product.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/dropout.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/softmax.h"

namespace mantissa {
namespace {

using detail::Matmul;
using detail::Product;
using ops::Formula;
using enum Role;

constexpr OpDef attention_def{"attention",
                              PrecisionClass::lower,
                              {activation, activation, activation, Role::index},
                              detail::is_product};
constexpr ops::SoftmaxKind probabilities = ops::SoftmaxKind::probabilities;

/// Where a query may see a key, or undefined if every one may.
Tensor visible_keys(const Tensor& scores, const Tensor& mask, bool is_causal) {
  if (!is_causal) return mask;
  const TensorOptions integers{DType::i64, scores.device()};
  const int64_t queries = scores.size(-2), keys = scores.size(-1);
  const Tensor earlier = arange(keys, integers) <= unsqueeze(arange(queries, integers) + (keys - queries), 1);
  return mask.defined() ? logical_and(mask, earlier) : earlier;
}

Tensor swap_last_axes(const Tensor& matrices) { return view::transpose(matrices, -2, -1); }

class Attention final : public Composite {
 public:
  explicit Attention(const AttentionOptions& options)
      : Composite(attention_def),
        causal_(options.causal),
        dropout_(options.dropout),
        given_scale_(options.scale) {}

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

  detail::Tensors body(Inputs inputs) override {
    const Tensor scores = detail::wide_matmul(inputs[0], transpose(inputs[1], -2, -1)) * scale_;
    const Tensor visible = visible_keys(scores, inputs[3], causal_);
    // The lowest finite score, and not minus infinity, keeps NaN out of a row with no visible key.
    Tensor weights =
        softmax(visible.defined() ? where(visible, scores, -ops::math::largest_finite) : scores, -1);
    if (visible.defined()) weights = where(visible, weights, 0);
    if (dropout_ > 0) weights = reshape(dropout(flatten(weights), dropout_), weights.shape());
    return {matmul(weights, inputs[2])};
  }

  Attributes attributes() const override {
    return {{"causal", causal_}, {"scale", scale_}, {"dropout", dropout_}};
  }

 private:
  bool has_fused_kernel(Inputs /*inputs*/) const override { return true; }

  Tensor fused_forward(Forward& call) override {
    // Heads are usually strided views, which each product would otherwise pack for itself.
    std::array<Tensor, 3> packed;
    for (size_t i = 0; i < packed.size(); ++i)
      call.replace_saved(i, packed[i] = ops::contiguous(call.input(i)));
    const auto& [query, key, value] = packed;
    const Tensor columns = swap_last_axes(key);
    const Matmul scoring(query.shape(), columns.shape());
    const Tensor scores = Product(scoring, call.rounder()).output(query, columns, DType::f32);
    const Tensor weights = weigh(scores, visible_keys(scores, call.input(3), causal_));
    if (dropout_ > 0) mask_ = ops::draw_dropout_mask(dropout_, weights.numel());
    call.save({weights});
    const Matmul mixing(weights.shape(), value.shape());
    return Product(mixing, call.rounder().for_product(1)).output(dropped(weights), value, call.dtype());
  }

  void fused_backward(Backward& call) override {
    const Tensor grad = ops::contiguous(call.grad());
    const Tensor &query = call.saved(0), columns = swap_last_axes(call.saved(1)), &value = call.saved(2);
    const Tensor& weights = call.saved(4);
    const Matmul mixing(weights.shape(), value.shape());
    Product mixed(mixing, call.rounder().for_product(1));
    if (call.needs_grad(2))
      call.set_grad(2, mixed.weight_gradient(grad, {dropped(weights)}, call.grad_dtype(2)));
    if (!call.needs_grad(0) && !call.needs_grad(1)) return;

    const Tensor score_grad = ops::softmax_backward(
        probabilities, dropped(mixed.input_gradient(grad, {value}, DType::f32)), weights, weights.rank() - 1);
    ops::map_into(Formula::mul, score_grad, score_grad, ops::real_scalar(scale_, grad.device()));
    const Matmul scoring(query.shape(), columns.shape(), /*is_transposed=*/true);
    const auto scored = [&] { return Product(scoring, call.rounder()); };
    if (call.needs_grad(0))
      call.set_grad(0, scored().input_gradient(score_grad, {columns}, call.grad_dtype(0)));
    if (call.needs_grad(1))
      call.set_grad(1, swap_last_axes(scored().weight_gradient(score_grad, {query}, call.grad_dtype(1))));
  }

  Tensor weigh(const Tensor& scores, const Tensor& visible) const {
    const Device device = scores.device();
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
