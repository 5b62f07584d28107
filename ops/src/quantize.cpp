#include "mantissa/ops/quantize.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend.h"
#include "walk.h"

#include "mantissa/core/random.h"
#include "mantissa/core/view.h"
#include "mantissa/ops/conversion_clock.h"
#include "mantissa/ops/creation.h"
#include "mantissa/ops/runtime.h"

namespace mantissa::ops {

/// The largest magnitude, as one f32 that no one may write to.
MANTISSA_KERNEL(tensor_amax, Tensor(const Tensor& packed_input))
MANTISSA_KERNEL(block_amax, void(const Tensor& packed_input, const BlockGrid& blocks, Tensor& result))
/// Writes the tensor's scale to `result.scale` if that is defined, and otherwise applies it.
MANTISSA_KERNEL(round_to_format, void(const RoundingJob& job, Quantized& result))

}  // namespace mantissa::ops

namespace mantissa {

void Quantizer::check() const {
  constexpr int64_t most = 65536;
  format.check();
  if (block_rows < 1 || block_length < 1 || block_rows > most || block_length > most)
    throw InputError("a block's sides must be from 1 to ", most);
  if (history < 0 || history > most) throw InputError("a history covers at most ", most, " steps");
  if (margin < 0 || margin > 32) throw InputError("the margin must be from 0 to 32");
  if (history > 0 && scaling != Scaling::tensor) throw InputError("a history needs a scale for each tensor");
  if (scale_format == ScaleFormat::e4m3 && !has_blocks())
    throw InputError("e4m3 scales are for rows or blocks");
  if (scaling == Scaling::none && (scale_format != ScaleFormat::fp32 || margin != 0))
    throw InputError("a scale format or a margin needs a scale");
}

std::string to_string(const Quantizer& quantizer) {
  std::vector<std::string> parts{to_string(quantizer.format)};
  if (quantizer.scaling == Scaling::block) {
    parts.push_back(concat(quantizer.block_rows, "x", quantizer.block_length));
  } else if (quantizer.scaling != Scaling::none) {
    parts.push_back(quantizer.history > 0 ? "delayed" : scaling_names[quantizer.scaling]);
  }
  if (quantizer.rounding != Rounding::nearest_even) parts.push_back(rounding_names[quantizer.rounding]);
  return join(parts, "/");
}

namespace ops {
namespace {

FormatGrid grid_for(const NumberFormat& format, bool saturate) {
  const auto largest = static_cast<float>(format.largest());
  const float beyond = format.specials == Specials::ieee ? math::infinity : std::nanf("");
  const float steps = std::ldexp(1.0F, format.mantissa_bits);
  // e8m0's least value is no normal float, so it counts as a subnormal of the binade above.
  const float low_steps = format.is_signed ? (format.subnormals ? steps : 1) : 2;
  const uint32_t sign_mask = format.is_signed ? 0x80000000U : 0;
  return {.lowest_binade = std::ldexp(1.0F, 1 - format.bias),
          .steps = steps,
          .step = 1 / steps,
          .low_steps = low_steps,
          .low_step = 1 / low_steps,
          .least = format.is_signed ? 0 : static_cast<float>(format.smallest()),
          .largest = largest,
          .beyond = beyond,
          .overflow = saturate ? largest : beyond,
          .lowest_input = format.is_signed ? -math::infinity : 0,
          .sign_mask = sign_mask,
          .zero_sign_mask = format.specials == Specials::fnuz ? 0 : sign_mask,
          .bias = static_cast<uint32_t>(format.bias)};
}

RoundingRule rule_for(const Quantizer& quantizer, int64_t elements) {
  const FormatGrid grid = grid_for(quantizer.format, quantizer.saturate);
  const bool is_random = quantizer.rounding == Rounding::stochastic;
  return {.sequence = is_random
                          ? draw_random(RandomStream::rounding, divide_up(elements, roundings_per_block))
                          : RandomSequence(),
          .grid = grid,
          .scale = {quantizer.scale_format, std::ldexp(grid.largest, -quantizer.margin)},
          .mode = quantizer.rounding};
}

BlockGrid blocks_of(const Tensor& input, const Quantizer& quantizer, const BlockAxes& axes) {
  if (input.rank() == 0) return {};
  const int along = resolve_axis("quantize", axes.along, input.rank());
  const bool has_rows = quantizer.scaling == Scaling::block && quantizer.block_rows > 1 && input.rank() > 1;
  const int across =
      has_rows ? resolve_axis("quantize", axes.across.value_or(along == 0 ? 1 : along - 1), input.rank())
               : -1;

  // From the innermost axis out, the first of the two that is met gives the columns, and the other the rows.
  BlockGrid grid;
  int64_t* between = &grid.inner;
  const Axes order = input.memory_order();
  for (int i = input.rank() - 1; i >= 0; --i) {
    const int64_t axis = order[i];
    if (axis != along && axis != across) {
      *between *= input.size(axis);
      continue;
    }
    const int64_t groups = axis == axes.grouped ? axes.groups : 1;
    const int64_t size = input.size(axis) / groups;
    const int64_t side = axis == across ? quantizer.block_rows
                                        : (quantizer.scaling == Scaling::row ? size : quantizer.block_length);
    const bool is_first = between == &grid.inner;
    (is_first ? grid.columns : grid.rows) = size;
    (is_first ? grid.block_columns : grid.block_rows) = std::min(side, size);
    between = is_first && has_rows ? &grid.middle : &grid.outer;
    *between *= groups;
  }
  return grid;
}

std::vector<float> multipliers_of(const RoundingJob& job, int64_t stride, int64_t count) {
  std::vector<float> multipliers(count, job.amax.defined() ? job.rule.scale(job.amax.item()).multiplier : 1);
  if (!job.block_amax.defined()) return multipliers;
  const Tensor block_amax = job.block_amax.detach_to(Device::cpu);
  for (int64_t i = 0; i < count; ++i) {
    const float amax = block_amax.data<float>()[job.blocks.block_of(i * stride)];
    multipliers[i] = job.rule.scale.of_block(amax, multipliers[i]).multiplier;
  }
  return multipliers;
}

Tensor hadamard_matrix(Device device) {
  const auto make = [](Device where) {
    // Transformer Engine's, which flip the inputs before they are mixed.
    constexpr std::string_view signs = "+++-+------+-+--";
    std::vector<float> values(256);
    for (unsigned i = 0; i < values.size(); ++i)
      values[i] = (std::popcount(i / 16 & i) % 2 == 0) == (signs[i % 16] == '+') ? 0.25F : -0.25F;
    return Tensor::from(values, {16, 16}).detach_to(where);
  };
  // Kept, as an upload would split a GPU's graph.
  if (device == Device::cpu) {
    static const Tensor on_cpu = make(device);
    return on_cpu;
  }
  static const Tensor on_gpu = make(device);
  return on_gpu;
}

}  // namespace

const FormatGrid& grid_of(DType dtype) {
  static const FormatGrid half = grid_for(NumberFormat::parse("fp16"), /*saturate=*/false);
  static const FormatGrid brain = grid_for(NumberFormat::parse("bf16"), /*saturate=*/false);
  return dtype == DType::f16 ? half : brain;
}

Quantized quantize(const Tensor& input, const Quantizer& quantizer, const QuantizeOptions& options) {
  quantizer.check();
  if (quantizer.history > 0 && !options.delay)
    throw Error("quantize: delayed scaling keeps its history in a policy, so it needs a recipe");
  Quantized result{Tensor::empty_like(input, options.dtype)};
  if (input.numel() == 0) return result;

  const ConversionClock::Lap lap(input.device());
  RoundingJob job{.input = packed(input, input.memory_order(), input.dtype()),
                  .rule = rule_for(quantizer, input.numel()),
                  .saturations = options.saturations,
                  .is_to_result_dtype = is_8_bit(options.dtype) && exact_dtype(quantizer) == options.dtype};
  if (quantizer.has_blocks()) {
    job.blocks = blocks_of(job.input, quantizer, options.axes);
    job.block_amax = Tensor::empty({job.blocks.blocks()}, {DType::f32, input.device()});
    block_amax_kernel(input.device())(job.input, job.blocks, job.block_amax);
  }
  if (quantizer.scaling == Scaling::tensor || quantizer.scale_format == ScaleFormat::e4m3) {
    job.amax = tensor_amax_kernel(input.device())(quantizer.has_blocks() ? job.block_amax : job.input);
    if (quantizer.history > 0) job.amax = options.delay(job.amax);
    if (options.keep_scale_apart) result.scale = Tensor::empty({}, {DType::f32, input.device()});
  }
  round_to_format_kernel(input.device())(job, result);
  lap.finish();
  if (options.scales != nullptr)
    *options.scales = [job](int64_t stride, int64_t count) { return multipliers_of(job, stride, count); };
  return result;
}

DType exact_dtype(const Quantizer& quantizer) {
  static const NumberFormat e4m3 = NumberFormat::parse("e4m3");
  static const NumberFormat e5m2 = NumberFormat::parse("e5m2");
  if (!quantizer.has_blocks() && quantizer.format == e4m3) return DType::e4m3;
  if (!quantizer.has_blocks() && quantizer.format == e5m2) return DType::e5m2;
  if (quantizer.has_blocks() && quantizer.scale_format == ScaleFormat::fp32) return DType::f32;
  const int scale_bits = quantizer.scale_format == ScaleFormat::e4m3 ? 4 : 0;
  // Products of values near the ends of fp32's range would overflow before their scale was applied.
  const bool is_moderate = quantizer.format.largest() < 0x1p40 && quantizer.format.smallest() > 0x1p-40;
  return quantizer.format.mantissa_bits + scale_bits <= 7 && is_moderate ? DType::bf16 : DType::f32;
}

Tensor hadamard(const Tensor& input, int axis) {
  const Axes order = input.memory_order();
  Shape shape = input.shape();
  shape[axis] = round_up(shape[axis], 16);
  Tensor whole = Tensor::empty(shape, order, {DType::f32, input.device()});
  if (whole.numel() == 0) return whole;
  copy(input, view::slice(whole, axis, 0, input.size(axis)));
  copy(number(0), view::slice(whole, axis, input.size(axis), shape[axis]));

  const int64_t inner = whole.strides()[axis];
  const Tensor stack = whole.as_strided({whole.numel() / (16 * inner), 16, inner}, {16 * inner, inner, 1}, 0);
  const Tf32Guard strict(false);
  return matmul(hadamard_matrix(input.device()), stack, DType::f32).as_strided(shape, whole.strides(), 0);
}

}  // namespace ops
}  // namespace mantissa
