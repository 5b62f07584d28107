#include "ranks/transport.h"

#include "mantissa/core/error.h"

namespace mantissa::train::mpi {

bool start() {
  throw InputError(
      "this build has MANTISSA_MPI off, or found no MPI; configure it with -DMANTISSA_MPI=ON to use several "
      "ranks");
}

// No ranks can have joined, so nothing calls these.

int ranks_on_own_processors() { return 1; }
void finish() {}
void abort(int /*status*/) {}
bool max(std::span<int64_t> /*values*/, std::optional<std::chrono::seconds> /*patience*/) { return true; }
void sum(std::span<double> /*values*/) {}
void broadcast(void* /*data*/, int64_t /*bytes*/, int /*rank*/) {}
void begin_reduction(const Tensor& /*values*/, Combine /*combine*/) {}
void advance_reductions() {}
void finish_reductions() {}

}  // namespace mantissa::train::mpi
