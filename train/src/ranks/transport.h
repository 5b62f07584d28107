#pragma once

#include <chrono>
#include <optional>
#include <span>

#include "mantissa/core/tensor.h"

// The calls to MPI and NCCL. None checks that the ranks agree on what they are doing: agree_on_collective()
// comes first.

namespace mantissa::train {

enum class Combine : uint8_t { sum, max };

namespace mpi {

/// False if the program had started MPI itself, and so will finish it.
bool start();
/// The most ranks that may run on any one of this rank's processors, itself included.
int ranks_on_own_processors();
void finish();
void abort(int status);

/// False if the others have not come within the time.
bool max(std::span<int64_t> values, std::optional<std::chrono::seconds> patience = {});
void sum(std::span<double> values);
void broadcast(void* data, int64_t bytes, int rank);

/// In place, on a contiguous tensor of f32 or i64 that nothing may touch until finish_reductions().
void begin_reduction(const Tensor& values, Combine combine);
/// MPI moves data only while it is called.
void advance_reductions();
void finish_reductions();

}  // namespace mpi

/// The same for tensors on the GPU. They are reduced beside its other work, and the host does not wait.
namespace nccl {

void begin_reduction(const Tensor& values, Combine combine);
void finish_reductions();

}  // namespace nccl

}  // namespace mantissa::train
