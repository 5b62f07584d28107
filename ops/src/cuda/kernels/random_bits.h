#pragma once

#include "cuda/views/pack.h"

#include "mantissa/ops/rounding.h"

namespace mantissa::ops::cuda {

/// rounding_bits() for each lane of pack `i`, from one block of the sequence.
template <int Width>
MANTISSA_PORTABLE Pack<Width, uint32_t> random_bits(const RandomSequence& sequence, int64_t i) {
  static_assert(roundings_per_block % Width == 0);
  const auto first = static_cast<uint64_t>(i) * Width;
  const RandomBlock block = sequence.block(first / roundings_per_block);
  return Pack<Width, uint32_t>::of([&](int lane) {
    return rounding_bits(block, static_cast<uint32_t>(first % roundings_per_block) | lane);
  });
}

}  // namespace mantissa::ops::cuda
