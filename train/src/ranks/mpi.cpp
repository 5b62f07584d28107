#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <thread>

#include "ranks/transport.h"

#include "mantissa/core/error.h"
#include "mantissa/core/ranks.h"

// MPI's own errors end the job, with its message.

namespace mantissa::train::mpi {
namespace {

/// Counts are ints.
constexpr int64_t largest_message = int64_t{1} << 30;

struct Channels {
  /// A rank that fails has begun fewer reductions than the others, which must not confuse their meeting.
  MPI_Comm meetings, tensors;
  std::vector<MPI_Request> requests;
  std::vector<Tensor> in_flight;
};

Channels& channels() {
  static auto* const instance = new Channels;  // exit() still needs it.
  return *instance;
}

}  // namespace

bool start() {
  int was_started = 0, support = 0, count = 0;
  MPI_Initialized(&was_started);
  if (was_started == 0) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &support);
  MPI_Comm_size(MPI_COMM_WORLD, &count);
  if (count != launched_ranks().count) {
    throw InputError("the launcher started ", launched_ranks().count, " ranks, but MPI sees ", count,
                     "; use the mpirun of the MPI that this was built with");
  }
  MPI_Comm_dup(MPI_COMM_WORLD, &channels().meetings);
  MPI_Comm_dup(MPI_COMM_WORLD, &channels().tensors);
  return was_started == 0;
}

int ranks_on_own_processors() {
  cpu_set_t own;
  const bool is_known = sched_getaffinity(0, sizeof own, &own) == 0;
  std::vector<int> mine(CPU_SETSIZE), users(CPU_SETSIZE);
  for (int processor = 0; processor < CPU_SETSIZE; ++processor)
    mine[processor] = !is_known || CPU_ISSET(processor, &own) ? 1 : 0;
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(channels().meetings, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Allreduce(mine.data(), users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, machine);
  MPI_Comm_free(&machine);
  int most = 1;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor)
    most = std::max(most, mine[processor] * users[processor]);
  return most;
}

void finish() { MPI_Finalize(); }

void abort(int status) { MPI_Abort(MPI_COMM_WORLD, status); }

bool max(std::span<int64_t> values, std::optional<std::chrono::seconds> patience) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T, MPI_MAX,
                 channels().meetings, &request);
  for (int is_done = 0; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), is_done == 0;) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (patience && waited > *patience) return false;
    // A long wait, as for a download, should leave the processor to the rank that is at work.
    if (waited > 100ms) std::this_thread::sleep_for(1ms);
  }
  return true;
}

void sum(std::span<double> values) {
  MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_SUM,
                channels().meetings);
}

void broadcast(void* data, int64_t bytes, int rank) {
  for (int64_t first = 0; first < bytes; first += largest_message) {
    MPI_Bcast(static_cast<std::byte*>(data) + first,
              static_cast<int>(std::min(largest_message, bytes - first)), MPI_BYTE, rank,
              channels().meetings);
  }
}

void begin_reduction(const Tensor& values, Combine combine) {
  Channels& state = channels();
  std::byte* data = state.in_flight.emplace_back(values).mutable_bytes();
  for (int64_t first = 0; first < values.numel(); first += largest_message) {
    MPI_Iallreduce(MPI_IN_PLACE, data + first * size_of(values.dtype()),
                   static_cast<int>(std::min(largest_message, values.numel() - first)),
                   values.dtype() == DType::f32 ? MPI_FLOAT : MPI_INT64_T,
                   combine == Combine::sum ? MPI_SUM : MPI_MAX, state.tensors,
                   &state.requests.emplace_back());
  }
}

void advance_reductions() {
  std::vector<MPI_Request>& requests = channels().requests;
  int are_done = 0;
  MPI_Testall(static_cast<int>(requests.size()), requests.data(), &are_done, MPI_STATUSES_IGNORE);
}

void finish_reductions() {
  Channels& state = channels();
  MPI_Waitall(static_cast<int>(state.requests.size()), state.requests.data(), MPI_STATUSES_IGNORE);
  state.requests.clear();
  state.in_flight.clear();
}

}  // namespace mantissa::train::mpi
