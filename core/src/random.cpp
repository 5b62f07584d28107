#include "mantissa/core/random.h"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "mantissa/core/context.h"
#include "mantissa/core/ranks.h"

namespace mantissa {
namespace {

std::mutex state_mutex;
RandomState process_state;

/// Needs the lock.
RandomState& state_in_force() {
  RandomReplay::Streams* own = detail::context().random_replays.innermost_or(nullptr);
  return own != nullptr ? own->state : process_state;
}

}  // namespace

void manual_seed(uint64_t seed) { set_random_state({.seed = seed}); }

RandomState random_state() {
  const std::lock_guard lock(state_mutex);
  return state_in_force();
}

void set_random_state(const RandomState& state) {
  const std::lock_guard lock(state_mutex);
  state_in_force() = state;
}

void advance_random_state(const RandomState& state) {
  const std::lock_guard lock(state_mutex);
  auto& drawn = state_in_force().blocks_drawn;
  for (size_t i = 0; i < drawn.size(); ++i) drawn[i] = std::max(drawn[i], state.blocks_drawn[i]);
}

RandomSequence draw_random(RandomStream stream, uint64_t blocks) {
  const std::lock_guard lock(state_mutex);
  const auto index = static_cast<size_t>(stream);
  RandomState& state = state_in_force();
  // Ranks hold different samples, which must not share their dropout masks.
  const auto round = static_cast<uint32_t>(stream == RandomStream::dropout ? ranks().index : 0);
  RandomSequence sequence{state.seed, stream, round, state.blocks_drawn.at(index)};
  if (RandomReplay::Streams* own = detail::context().random_replays.innermost_or(nullptr)) {
    const std::vector<RandomSequence>& earlier = own->draws.sequences;
    size_t& next = own->next[index];
    while (next < earlier.size() && earlier[next].stream != stream) ++next;
    if (next < earlier.size()) sequence = earlier[next++];
  }
  state.blocks_drawn[index] = sequence.start + blocks;
  detail::context().random_recorders.find([&](std::vector<RandomSequence>* recorded) {
    if (recorded != nullptr) recorded->push_back(sequence);
    return recorded == nullptr;
  });
  return sequence;
}

RandomRecorder::RandomRecorder(std::vector<RandomSequence>& sequences)
    : guard_(detail::context().random_recorders, &sequences) {}

RandomReplay::RandomReplay(RandomDraws draws)
    : streams_{std::move(draws)},
      guard_(detail::context().random_replays, &streams_),
      unrecorded_(detail::context().random_recorders, nullptr) {}

std::vector<int64_t> random_permutation(int64_t count, const RandomSequence& sequence) {
  // Not std::shuffle, whose result differs between standard libraries.
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[below(i + 1, sequence.block(i))]);
  return order;
}

}  // namespace mantissa
