#include "mantissa/autograd/rounder.h"

#include "context.h"

#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/runtime.h"

namespace mantissa {
namespace {

bool is_rotated(const ProductRounding& rounding, Site site) {
  return rounding.hadamard && (site == Site::weight_gradient_grad || site == Site::weight_gradient_input);
}

/// The dtype that holds the values exactly and that the device multiplies fastest.
DType carrier_for(const Quantizer& quantizer, Device device, bool may_use_fp8_units) {
  const DType exact = ops::exact_dtype(quantizer);
  if (is_8_bit(exact) && may_use_fp8_units && has_native_products(device, exact)) return exact;
  return exact != DType::f32 && has_native_products(device, DType::bf16) ? DType::bf16 : DType::f32;
}

}  // namespace

bool Rounder::is_shared(Site first, Site second) const {
  if (!plan_.rounding) return true;
  const std::optional<Quantizer>& quantizer = (*plan_.rounding)[first];
  return quantizer == (*plan_.rounding)[second] && !(quantizer && quantizer->has_blocks()) &&
         !is_rotated(*plan_.rounding, second);
}

ops::Quantized Rounder::operand(Site site, const Tensor& wide, const Factor& factor) const {
  if (!plan_.rounding) return {wide};
  const Tensor source = is_rotated(*plan_.rounding, site)
                            ? ops::hadamard(wide, resolve_axis(op_->name(), factor.axes.along, wide.rank()))
                            : wide;
  const std::optional<Quantizer>& quantizer = (*plan_.rounding)[site];
  if (!quantizer) return {ops::cast(ops::cast(source, dtype_), factor.scale_apart ? dtype_ : DType::f32)};
  const DType dtype =
      factor.scale_apart ? carrier_for(*quantizer, wide.device(), plan_.may_use_fp8_units) : DType::f32;
  return round(
      site, source,
      {.axes = factor.axes, .dtype = dtype, .keep_scale_apart = factor.scale_apart && dtype != DType::f32});
}

Tensor Rounder::rounded_in(DType dtype, Site site, const Tensor& tensor, int axis,
                           Activation activation) const {
  if (!rounds(site)) return tensor;
  Tensor rounded = round(site, tensor, {.axes = {axis}, .dtype = dtype}).values;
  return activation == Activation::relu ? ops::map(ops::Formula::relu, dtype, rounded) : rounded;
}

ops::Quantized Rounder::round(Site site, const Tensor& tensor, ops::QuantizeOptions options) const {
  const std::optional<Quantizer>& quantizer = (*plan_.rounding)[site];
  if (!quantizer) return {tensor};
  const size_t place = product_ * plan_.rounding->sites.size() + static_cast<size_t>(site);
  if (plan_.delay) options.delay = [&](const Tensor& amax) { return plan_.delay(place, amax); };
  options.saturations = plan_.saturations;
  ops::AppliedScales scales;
  if (observers_ != nullptr) options.scales = &scales;
  ops::Quantized rounded = ops::quantize(tensor, *quantizer, options);
  if (observers_ != nullptr)
    observers_->notify(&Observer::after_rounding,
                       RoundingEvent{*op_, scope_, site, *quantizer, tensor, rounded, scales});
  return rounded;
}

}  // namespace mantissa
