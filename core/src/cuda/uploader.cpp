#include "cuda/uploader.h"

#include <algorithm>
#include <cstring>

#include "cuda/status.h"

namespace mantissa::detail {
namespace {
constexpr int64_t slot_bytes = int64_t{2} << 20;
}

Uploader::Uploader(cudaStream_t stream) : stream_(stream) {
  for (Slot& slot : slots_) {
    check(cudaHostAlloc(&slot.memory, slot_bytes, cudaHostAllocDefault), "pin memory");
    check(cudaEventCreateWithFlags(&slot.emptied, cudaEventDisableTiming), "create an event");
  }
}

void Uploader::upload(const void* host, void* device, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += slot_bytes) {
    const int64_t size = std::min(slot_bytes, bytes - done);
    const Slot& slot = slots_[uses_++ % slots_.size()];
    check(cudaEventSynchronize(slot.emptied), "finish its work");
    std::memcpy(slot.memory, static_cast<const std::byte*>(host) + done, size);
    check(cudaMemcpyAsync(static_cast<std::byte*>(device) + done, slot.memory, size, cudaMemcpyHostToDevice,
                          stream_),
          "copy to the GPU");
    check(cudaEventRecord(slot.emptied, stream_), "record an event");
  }
}

}  // namespace mantissa::detail
