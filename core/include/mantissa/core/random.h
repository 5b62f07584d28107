#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "mantissa/core/philox.h"

namespace mantissa {

/// Everything that decides the process's future draws.
struct RandomState {
  uint64_t seed = 0;
  std::array<uint64_t, static_cast<size_t>(RandomStream::rounding) + 1> blocks_drawn{};
};

/// Restarts every stream. The seed is 0 until this is called.
void manual_seed(uint64_t seed);
RandomState random_state();
void set_random_state(const RandomState& state);

/// Reserves the next `blocks` of a stream.
RandomSequence draw_random(RandomStream stream, uint64_t blocks);

/// 0 to count - 1 in a uniformly random order. Reads `count` blocks.
std::vector<int64_t> random_permutation(int64_t count, const RandomSequence& sequence);

}  // namespace mantissa
