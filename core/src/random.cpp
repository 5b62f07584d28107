#include "mantissa/core/random.h"

#include <mutex>
#include <numeric>

#include "mantissa/core/ranks.h"

namespace mantissa {
namespace {

std::mutex state_mutex;
RandomState process_state;

}  // namespace

void manual_seed(uint64_t seed) { set_random_state({.seed = seed}); }

RandomState random_state() {
  const std::lock_guard lock(state_mutex);
  return process_state;
}

void set_random_state(const RandomState& state) {
  const std::lock_guard lock(state_mutex);
  process_state = state;
}

RandomSequence draw_random(RandomStream stream, uint64_t blocks) {
  const std::lock_guard lock(state_mutex);
  uint64_t& drawn = process_state.blocks_drawn.at(static_cast<size_t>(stream));
  // Ranks hold different samples, which must not share their dropout masks.
  const auto round = static_cast<uint32_t>(stream == RandomStream::dropout ? ranks().index : 0);
  const RandomSequence sequence{process_state.seed, stream, round, drawn};
  drawn += blocks;
  return sequence;
}

std::vector<int64_t> random_permutation(int64_t count, const RandomSequence& sequence) {
  // Not std::shuffle, whose result differs between standard libraries.
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[below(i + 1, sequence.block(i))]);
  return order;
}

}  // namespace mantissa
