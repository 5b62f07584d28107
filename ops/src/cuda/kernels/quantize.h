#pragma once

#include "block_grid.h"
#include "cuda/kernels/elements.h"

#include "mantissa/ops/formulas.h"
#include "mantissa/ops/rounding.h"

namespace mantissa::ops::cuda {

struct BlockAmax {
  const void* input;
  Word<DType> dtype;
  BlockGrid blocks;
  float* result;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t block) const {
    const auto magnitude = [&](int64_t member) {
      const int64_t element = blocks.element_of(block, member);
      return element < 0 ? 0 : math::abs(load<float>(input, dtype, element));
    };
    const float amax = team.reduce(0, blocks.block_rows * blocks.block_columns, 0.0F, magnitude,
                                   [](float a, float b) { return formula::maximum(a, b); });
    team.once([&] { result[block] = amax; });
  }
};

/// Both tensors are packed in one order. What is not wanted is null.
struct RoundToFormat {
  static constexpr int64_t chunk = 2048;

  const void* input;
  void* result;
  Word<DType> input_dtype, result_dtype;
  int64_t count;
  const RoundingRule* staged_rule;
  BlockGrid blocks;
  const float *amax, *block_amax;
  float* scale_apart;
  int64_t* saturations;

  template <class Team>
  MANTISSA_PORTABLE void operator()(const Team& team, int64_t i) const {
    const RoundingRule rule = *staged_rule;
    const Scale whole = amax != nullptr ? rule.scale(*amax) : Scale();
    const float folded = scale_apart != nullptr ? 1 : whole.inverse;
    const auto round = [&](int64_t at) {
      const Scale scale = block_amax != nullptr
                              ? rule.scale.of_block(block_amax[blocks.block_of(at)], whole.multiplier)
                              : Scale{whole.multiplier};
      const uint32_t bits = rule.mode == Rounding::stochastic ? rounding_bits(rule.sequence, at) : 0;
      const auto rounded =
          rule.grid.round(rule.mode, load<float>(input, input_dtype, at), scale.multiplier, bits);
      store(result, result_dtype, at, rounded.value * (scale.inverse * folded));
      return rounded.saturations;
    };
    const int saturated =
        team.reduce(i * chunk, (i + 1) * chunk < count ? (i + 1) * chunk : count, 0, round, Plus());
    if (saturations != nullptr && saturated > 0) team.add_once(*saturations, saturated);
    if (scale_apart != nullptr && i == 0) team.once([&] { *scale_apart = whole.inverse; });
  }
};

MANTISSA_LAUNCHES(Teams<BlockAmax>)
MANTISSA_LAUNCHES(Teams<RoundToFormat>)

}  // namespace mantissa::ops::cuda
