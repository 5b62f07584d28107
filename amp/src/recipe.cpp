#include "mantissa/amp/recipe.h"

#include <algorithm>
#include <span>

#include "presets.h"

namespace mantissa::amp {
namespace {

using enum Site;

constexpr std::array forward_sites{forward_input, forward_weight, forward_output, input_gradient_weight,
                                   weight_gradient_input};
constexpr std::array gradient_sites{input_gradient_grad, input_gradient_result, weight_gradient_grad,
                                    weight_gradient_result};

Recipe with_format(Recipe recipe, std::span<const Site> sites, const NumberFormat& format) {
  for (const Site site : sites) {
    if (auto& quantizer = recipe.products[site]) quantizer->format = format;
  }
  return recipe;
}

/// Rounds the operands of all three products.
Recipe for_operands(const Quantizer& activations, const Quantizer& weights, const Quantizer& gradients) {
  Recipe recipe;
  recipe.products[forward_input] = recipe.products[weight_gradient_input] = activations;
  recipe.products[forward_weight] = recipe.products[input_gradient_weight] = weights;
  recipe.products[input_gradient_grad] = recipe.products[weight_gradient_grad] = gradients;
  return recipe;
}

Recipe per_tensor(int64_t history) {
  const Quantizer forward{
      .format = NumberFormat::parse("e4m3"), .scaling = Scaling::tensor, .history = history};
  return for_operands(forward, forward, forward).with_gradient_format(NumberFormat::parse("e5m2"));
}

Recipe per_row() {
  const Quantizer all{.format = NumberFormat::parse("e4m3"),
                      .scaling = Scaling::row,
                      .scale_format = ScaleFormat::power_of_two};
  return for_operands(all, all, all);
}

Recipe in_blocks(std::string_view format, int64_t length, int64_t weight_rows,
                 ScaleFormat scale_format = ScaleFormat::power_of_two) {
  const Quantizer strips{.format = NumberFormat::parse(format),
                         .scaling = Scaling::block,
                         .block_length = length,
                         .scale_format = scale_format};
  Quantizer weights = strips;
  weights.block_rows = weight_rows;
  return for_operands(strips, weights, strips);
}

/// Rounded to nearest in 4 bits, a softmax gradient loses its small terms, and the bias wrecks the last
/// layer.
Recipe with_stochastic_gradients(Recipe recipe) {
  for (const Site site : gradient_sites) {
    if (auto& quantizer = recipe.products[site]) quantizer->rounding = Rounding::stochastic;
  }
  return recipe;
}

Recipe nvfp4() {
  Recipe recipe = with_stochastic_gradients(in_blocks("e2m1", 16, 16, ScaleFormat::e4m3));
  recipe.products.hadamard = true;
  return recipe;
}

/// Those of Intel's FP8 Emulation Toolkit, which also round results and batched products.
Recipe throughout(const Quantizer& forward) {
  Recipe recipe{.other_ops = {"add", "div", "layer_norm", "mul", "sub"},
                .master_dtype = DType::f16,
                .stochastic_master = true,
                .attention = true};
  for (const Site site : forward_sites) recipe.products[site] = forward;
  // Only the loss scale keeps these in range, and it would grow without end if overflow were hidden from it.
  for (const Site site : gradient_sites)
    recipe.products[site] =
        Quantizer{.format = NumberFormat::parse("e5m2"), .rounding = Rounding::stochastic, .saturate = false};
  return recipe;
}

}  // namespace

const std::vector<Preset>& presets() {
  static const std::vector<Preset> all{
      {"fp8", per_tensor(0)},
      {"fp8-delayed", per_tensor(1024)},
      {"fp8-rowwise", per_row()},
      {"fp8-block", in_blocks("e4m3", 128, 128)},
      {"mxfp8", in_blocks("e4m3", 32, 1)},
      {"mxfp6", in_blocks("e2m3", 32, 1)},
      {"mxfp4", with_stochastic_gradients(in_blocks("e2m1", 32, 1))},
      {"nvfp4", nvfp4()},
      {"fp8-direct", throughout({.format = NumberFormat::parse("e5m2")}), DType::f16, OptLevel::O2},
      {"fp8-hybrid", throughout({.format = NumberFormat::parse("e4m3"), .scaling = Scaling::tensor}),
       DType::f16, OptLevel::O2},
  };
  return all;
}

Recipe Recipe::with_forward_format(const NumberFormat& format) const {
  return with_format(*this, forward_sites, format);
}

Recipe Recipe::with_gradient_format(const NumberFormat& format) const {
  return with_format(*this, gradient_sites, format);
}

int64_t Recipe::history() const {
  int64_t longest = 0;
  for (const auto& quantizer : products.sites)
    longest = std::max(longest, quantizer ? quantizer->history : 0);
  return longest;
}

bool Recipe::has_unscaled_gradients() const {
  return std::ranges::any_of(gradient_sites, [&](Site site) {
    const auto& quantizer = products[site];
    return quantizer && quantizer->scaling == Scaling::none;
  });
}

void Recipe::check() const {
  for (const auto& quantizer : products.sites) {
    if (!quantizer) continue;
    quantizer->check();
    if (!quantizer->format.is_signed)
      throw InputError("e8m0 has no sign and no zero, so it cannot hold a layer's tensors");
    if (quantizer->history != 0 && quantizer->history != history())
      throw InputError("a recipe's histories must all have one length, but there are ", quantizer->history,
                       " and ", history());
  }
  if (history() > 0 && !other_ops.empty())
    throw InputError("delayed scaling covers only products, so it takes no other ops");
  for (const std::string& name : other_ops) {
    const OpDef& op = find_op(name);
    if (op.kind() == OpKind::exact)
      throw InputError("cannot round ", name, ": it only moves or compares values");
  }
  if (master_dtype != DType::f32 && !is_16_bit(master_dtype))
    throw InputError("master weights are fp32, bf16 or fp16");
}

}  // namespace mantissa::amp
