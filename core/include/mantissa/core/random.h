#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "mantissa/core/guard_stack.h"
#include "mantissa/core/philox.h"

namespace mantissa {

inline constexpr size_t random_stream_count = static_cast<size_t>(RandomStream::rounding) + 1;

/// Everything that decides the process's future draws.
struct RandomState {
  uint64_t seed = 0;
  std::array<uint64_t, random_stream_count> blocks_drawn{};
};

/// Restarts every stream. The seed is 0 until this is called.
void manual_seed(uint64_t seed);
RandomState random_state();
void set_random_state(const RandomState& state);
/// Moves each stream up to its place in `state`, and none back.
void advance_random_state(const RandomState& state);

/// Reserves the next `blocks` of a stream.
RandomSequence draw_random(RandomStream stream, uint64_t blocks);

/// What one thread drew from some point on, among the draws of any others.
struct RandomDraws {
  RandomState start = random_state();
  std::vector<RandomSequence> sequences;
};

/// Adds this thread's draws to `sequences` for the guard's lifetime. Outer recorders get them too.
class RandomRecorder {
 public:
  explicit RandomRecorder(std::vector<RandomSequence>& sequences);

 private:
  GuardStack<std::vector<RandomSequence>*>::Guard guard_;
};

/// Gives this thread streams of its own for the guard's lifetime, so that nothing it draws or seeds moves the
/// process's. They repeat `draws`, and by default go on from where the thread's streams stand.
class RandomReplay {
 public:
  explicit RandomReplay(RandomDraws draws = {});

  struct Streams {
    RandomDraws draws;
    RandomState state = draws.start;
    std::array<size_t, random_stream_count> next{};  ///< Where in the draws to look for each stream's next.
  };

 private:
  Streams streams_;
  GuardStack<Streams*>::Guard guard_;
  GuardStack<std::vector<RandomSequence>*>::Guard unrecorded_;
};

/// 0 to count - 1 in a uniformly random order. Reads `count` blocks.
std::vector<int64_t> random_permutation(int64_t count, const RandomSequence& sequence);

}  // namespace mantissa
