#include "mantissa/core/ranks.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>

namespace mantissa {
namespace {

std::atomic<bool> ranks_are_joined = false;

/// The number that a variable starts with.
int number_in(const char* variable, int otherwise) {
  if (const char* text = std::getenv(variable)) std::from_chars(text, text + std::strlen(text), otherwise);
  return otherwise;
}

Ranks read_launch() {
  if (const int count = number_in("OMPI_COMM_WORLD_SIZE", 0); count > 0) {
    return {number_in("OMPI_COMM_WORLD_RANK", 0), count, number_in("OMPI_COMM_WORLD_LOCAL_RANK", 0),
            std::max(1, number_in("OMPI_COMM_WORLD_LOCAL_SIZE", 1))};
  }
  // MPICH and its relatives.
  if (const int count = number_in("PMI_SIZE", 0); count > 0 && number_in("MPI_LOCALNRANKS", 0) > 0)
    return {number_in("PMI_RANK", 0), count, number_in("MPI_LOCALRANKID", 0),
            number_in("MPI_LOCALNRANKS", 1)};
  // Slurm's tasks are one job only if srun gave them PMIx.
  if (const int index = number_in("PMIX_RANK", -1); index >= 0 && number_in("SLURM_STEP_NUM_TASKS", 1) > 1) {
    return {index, number_in("SLURM_STEP_NUM_TASKS", 1), number_in("SLURM_LOCALID", 0),
            std::max(1, number_in("SLURM_STEP_TASKS_PER_NODE", 1))};
  }
  return {};
}

}  // namespace

const Ranks& launched_ranks() {
  static const Ranks launch = read_launch();
  return launch;
}

Ranks ranks() { return ranks_are_joined ? launched_ranks() : Ranks(); }

IndexRange own_share(int64_t samples) {
  const Ranks team = ranks();
  if (samples < team.count) return {0, samples};
  return {samples * team.index / team.count, samples * (team.index + 1) / team.count};
}

void detail::mark_ranks_joined() { ranks_are_joined = true; }

}  // namespace mantissa
