#include "mantissa/autograd/functions/attention.h"

#include <cmath>

#include "functions/products/product.h"

#include "mantissa/core/view.h"
#include "mantissa/ops/attention.h"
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
Tensor visible_keys(const Tensor& query, const Tensor& key, const Tensor& mask, bool is_causal) {
  if (!is_causal) return mask;
  const TensorOptions integers{DType::i64, query.device()};
  const int64_t queries = query.size(-2), keys = key.size(-2);
  const Tensor earlier = arange(keys, integers) <= unsqueeze(arange(queries, integers) + (keys - queries), 1);
  return mask.defined() ? logical_and(mask, earlier) : earlier;
}

Tensor swap_last_axes(const Tensor& matrices) { return view::transpose(matrices, -2, -1); }

/// Heads are usually strided views, which each product would otherwise pack for itself.
ops::AttentionOperands contiguous_operands(const ops::AttentionOperands& operands) {
  return {ops::contiguous(operands.query), ops::contiguous(operands.key), ops::contiguous(operands.value)};
}

/// It runs as a flash kernel where the device has one, and otherwise as two products around a softmax.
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
    const Tensor visible = visible_keys(inputs[0], inputs[1], inputs[3], causal_);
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
    const Tensor &query = call.input(0), &key = call.input(1), &mask = call.input(3);
    const int64_t queries = query.size(-2), keys = key.size(-2);
    rule_ = {.scale = scale_, .causal = causal_ && queries == keys};
    if (dropout_ > 0) {
      const int64_t rows = element_count(query.shape().slice(0, query.rank() - 1));
      rule_.dropout = ops::draw_dropout_mask(dropout_, rows * keys);
    }
    // The flash kernel needs no tensor for a mask that is only a triangle.
    const bool is_triangle = rule_.causal && !mask.defined();
    const Tensor visible = is_triangle ? Tensor() : visible_keys(query, key, mask, causal_);
    std::optional<ops::FlashAttended> flash;
    if (call.rounder().rounding() == nullptr && query.dtype() == call.dtype())
      flash = ops::flash_attention({query, key, call.input(2)}, visible, rule_);
    is_flash_ = flash.has_value();
    if (!flash)
      return forward_in_products(call, is_triangle ? visible_keys(query, key, mask, causal_) : visible);
    call.save({flash->output, flash->log_sums, flash->mask_bias, flash->sees_keys, flash->dropout_keeps});
    return flash->output;
  }

  void fused_backward(Backward& call) override {
    const ops::AttentionOperands operands{call.saved(0), call.saved(1), call.saved(2)};
    if (!is_flash_) return backward_in_products(call, operands, call.saved(4));
    const ops::FlashAttended attended{call.saved(4), call.saved(5), call.saved(6), call.saved(7),
                                      call.saved(8)};
    if (auto found = ops::flash_attention_backward(call.grad(), operands, attended, rule_)) {
      call.set_grad(0, std::move(found->query));
      call.set_grad(1, std::move(found->key));
      call.set_grad(2, std::move(found->value));
      return;
    }
    const ops::AttentionOperands packed = contiguous_operands(operands);
    const Tensor visible = visible_keys(packed.query, packed.key, call.saved(3), causal_);
    backward_in_products(call, packed, weigh(packed, visible, call.rounder()));
  }

  Tensor forward_in_products(Forward& call, const Tensor& visible) const {
    const ops::AttentionOperands packed = contiguous_operands({call.input(0), call.input(1), call.input(2)});
    call.replace_saved(0, packed.query);
    call.replace_saved(1, packed.key);
    call.replace_saved(2, packed.value);
    const Tensor weights = weigh(packed, visible, call.rounder());
    call.save({weights});
    const Matmul mixing(weights.shape(), packed.value.shape());
    return Product(mixing, call.rounder().for_product(1))
        .output(dropped(weights), packed.value, call.dtype());
  }

  void backward_in_products(Backward& call, const ops::AttentionOperands& packed,
                            const Tensor& weights) const {
    const Tensor grad = ops::contiguous(call.grad());
    const Tensor &query = packed.query, columns = swap_last_axes(packed.key), &value = packed.value;
    const Matmul mixing(weights.shape(), value.shape());
    Product mixed(mixing, call.rounder().for_product(1));
    if (call.needs_grad(2))
      call.set_grad(2, mixed.weight_gradient(grad, {dropped(weights)}, call.grad_dtype(2)));
    if (!call.needs_grad(0) && !call.needs_grad(1)) return;

    const Tensor score_grad = ops::softmax_backward(
        probabilities, dropped(mixed.input_gradient(grad, {value}, DType::f32)), weights, weights.rank() - 1);
    ops::map_into(Formula::mul, score_grad, score_grad, ops::number(scale_));
    const Matmul scoring(query.shape(), columns.shape(), /*is_transposed=*/true);
    const auto scored = [&] { return Product(scoring, call.rounder()); };
    if (call.needs_grad(0))
      call.set_grad(0, scored().input_gradient(score_grad, {columns}, call.grad_dtype(0)));
    if (call.needs_grad(1))
      call.set_grad(1, swap_last_axes(scored().weight_gradient(score_grad, {query}, call.grad_dtype(1))));
  }

  Tensor weigh(const ops::AttentionOperands& packed, const Tensor& visible, const Rounder& rounder) const {
    const Tensor columns = swap_last_axes(packed.key);
    const Matmul scoring(packed.query.shape(), columns.shape());
    const Tensor scores = Product(scoring, rounder).output(packed.query, columns, DType::f32);
    ops::map_into(Formula::masked_score, scores, scores, visible.defined() ? visible : ops::number(1),
                  ops::number(scale_));
    Tensor weights = ops::softmax(probabilities, scores, scores.rank() - 1);
    // A row with no visible key is NaN until here.
    if (visible.defined()) ops::map_into(Formula::where, weights, visible, weights, ops::number(0));
    return weights;
  }

  Tensor dropped(const Tensor& weights) const {
    if (!rule_.dropout) return weights;
    return ops::reshape(ops::dropout(ops::reshape(weights, {weights.numel()}), *rule_.dropout, DType::f32),
                        weights.shape());
  }

  bool causal_;
  double dropout_;
  std::optional<double> given_scale_;
  double scale_ = 1;
  ops::AttentionRule rule_;
  bool is_flash_ = false;
};

}  // namespace

detail::OpList detail::attention_ops() { return {&attention_def}; }

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  if (key.rank() == 4 && query.rank() == 4 && key.size(1) < query.size(1)) {
    const auto spread = [&](const Tensor& x) {
      const Shape shape{x.size(0), x.size(1), query.size(1) / x.size(1), x.size(2), x.size(3)};
      return reshape(broadcast_to(unsqueeze(x, 2), shape), {x.size(0), -1, x.size(2), x.size(3)});
    };
    return attention(query, spread(key), spread(value), options);
  }
  return dispatch(std::make_unique<Attention>(options), {query, key, value, options.mask});
}

}  // namespace mantissa
