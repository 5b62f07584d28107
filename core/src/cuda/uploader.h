#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace mantissa::detail {

/// Copies to the device through a ring of pinned buffers, so the host waits only when it laps the stream.
class Uploader {
 public:
  explicit Uploader(cudaStream_t stream);
  void upload(const void* host, void* device, int64_t bytes);

 private:
  struct Slot {
    void* memory = nullptr;
    cudaEvent_t emptied = nullptr;
  };

  cudaStream_t stream_;
  std::array<Slot, 4> slots_;
  size_t uses_ = 0;
};

}  // namespace mantissa::detail
