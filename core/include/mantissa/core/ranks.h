#pragma once

#include <cstdint>

namespace mantissa {

/// This process among those of one job.
struct Ranks {
  int index = 0, count = 1;
  int local_index = 0, local_count = 1;  ///< Among those on this machine.

  bool is_first() const { return index == 0; }
};

/// What mpirun or srun has said in the environment.
const Ranks& launched_ranks();
/// The same once the ranks work together, which a Trainer or train::join_ranks() starts. Until then each is
/// alone.
Ranks ranks();

struct IndexRange {
  int64_t begin, end;
};

/// This rank's part of a batch. If there are fewer samples than ranks, each takes them all, so that none is
/// left with an empty batch.
IndexRange own_share(int64_t samples);

namespace detail {
void mark_ranks_joined();
}

}  // namespace mantissa
