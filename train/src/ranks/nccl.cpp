#include <nccl.h>

#include "ranks/transport.h"

#include "mantissa/core/error.h"
#include "mantissa/core/gpu.h"
#include "mantissa/core/vendor_library.h"
#include "mantissa/train/data_parallel.h"

// Reductions stay outside CUDA graphs. All ranks would have to capture and replay together, and they do not
// when their shapes differ. The kernels between two reductions are still a graph.

namespace mantissa::train::nccl {
namespace {

constexpr detail::VendorLibrary library{"libnccl.so.2", MANTISSA_NCCL_PATH};

void check(ncclResult_t status, const char* function) {
  if (status == ncclSuccess) return;
  throw Error(function, " failed: ", MANTISSA_FIND(library, ncclGetErrorString)(status),
              status == ncclInvalidUsage ? "; each rank needs a GPU of its own" : "");
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw Error("CUDA could not order a reduction: ", cudaGetErrorString(status));
}

struct Ring {
  Ring() {
    ncclUniqueId id{};
    // Loaded before the ranks meet, so that none waits in NCCL for one that lacks it.
    library.find("ncclCommInitRank");
    if (ranks().is_first()) MANTISSA_CALL(library, ncclGetUniqueId, &id);
    broadcast(std::string(id.internal, sizeof id.internal)).copy(id.internal, sizeof id.internal);
    MANTISSA_CALL(library, ncclCommInitRank, &communicator, ranks().count, id, ranks().index);
    // Ahead of backward's kernels, which would otherwise fill the device.
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -1));
    check(cudaEventCreateWithFlags(&mark, cudaEventDisableTiming));
  }

  void order(cudaStream_t earlier, cudaStream_t later) const {
    detail::gpu().flush();
    check(cudaEventRecord(mark, earlier));
    check(cudaStreamWaitEvent(later, mark, 0));
  }

  ncclComm_t communicator = nullptr;
  cudaStream_t stream = nullptr;
  cudaEvent_t mark = nullptr;
  /// The allocator knows only the main stream, and would hand their memory out.
  std::vector<Tensor> in_flight;
};

Ring& ring() {
  static auto* const instance = new Ring;  // CUDA may shut down before a destructor would run.
  return *instance;
}

}  // namespace

void begin_reduction(const Tensor& values, Combine combine) {
  const std::lock_guard lock(detail::gpu().mutex);
  ring().order(detail::gpu().properties().stream, ring().stream);
  std::byte* data = ring().in_flight.emplace_back(values).mutable_bytes();
  MANTISSA_CALL(library, ncclAllReduce, data, data, values.numel(),
                values.dtype() == DType::f32 ? ncclFloat32 : ncclInt64,
                combine == Combine::sum ? ncclSum : ncclMax, ring().communicator, ring().stream);
}

void finish_reductions() {
  const std::lock_guard lock(detail::gpu().mutex);
  ring().order(ring().stream, detail::gpu().properties().stream);
  ring().in_flight.clear();
}

}  // namespace mantissa::train::nccl
