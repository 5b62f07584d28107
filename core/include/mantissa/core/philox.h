#pragma once

#include <cstdint>

#include "mantissa/core/portable.h"

namespace mantissa {

/// Each purpose has its own stream, so that drawing more for one never shifts another.
enum class RandomStream : uint32_t { user, initialisation, shuffling, augmentation, dropout, rounding };

struct RandomBlock {
  uint32_t words[4];
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits as a pure function of a key and a
/// counter.
MANTISSA_PORTABLE RandomBlock philox(uint64_t key, RandomBlock counter) {
  auto low_key = static_cast<uint32_t>(key);
  auto high_key = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53U} * counter.words[0];
    const uint64_t second = uint64_t{0xCD9E8D57U} * counter.words[2];
    counter = {
        {static_cast<uint32_t>(second >> 32) ^ counter.words[1] ^ low_key, static_cast<uint32_t>(second),
         static_cast<uint32_t>(first >> 32) ^ counter.words[3] ^ high_key, static_cast<uint32_t>(first)}};
    low_key += 0x9E3779B9U;
    high_key += 0xBB67AE85U;
  }
  return counter;
}

/// A run of random blocks that can be read in any order, so the thread count and the device never change a
/// draw.
struct RandomSequence {
  uint64_t seed = 0;
  RandomStream stream = RandomStream::user;
  uint32_t round = 0;  ///< Selects an unrelated sequence, such as one for each epoch.
  uint64_t start = 0;

  MANTISSA_PORTABLE RandomBlock block(uint64_t index) const {
    const uint64_t position = start + index;
    return philox(seed, {{static_cast<uint32_t>(position), static_cast<uint32_t>(position >> 32), round,
                          static_cast<uint32_t>(stream)}});
  }
};

/// Uniform in [0, 1).
MANTISSA_PORTABLE float unit_interval(uint32_t word) { return static_cast<float>(word >> 8) * 0x1p-24F; }

/// Uniform in [0, bound), with a bias of at most bound / 2^64.
MANTISSA_PORTABLE uint64_t below(uint64_t bound, const RandomBlock& block) {
  return (uint64_t{block.words[0]} << 32 | block.words[1]) % bound;
}

}  // namespace mantissa
