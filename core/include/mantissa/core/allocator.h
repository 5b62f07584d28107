#pragma once

#include <cstddef>
#include <cstdint>

#include "mantissa/core/device.h"

namespace mantissa {

struct MemoryStats {
  int64_t live_bytes = 0;          ///< Held by tensors and kernels now.
  int64_t peak_bytes = 0;          ///< The most that was live since reset_peak_memory().
  int64_t cached_bytes = 0;        ///< Released, and kept for reuse.
  int64_t allocations = 0;         ///< Requests served.
  int64_t system_allocations = 0;  ///< Requests that the cache could not serve.
};

MemoryStats memory_stats(Device device = Device::cpu);
void reset_peak_memory(Device device = Device::cpu);
/// Returns the cached blocks to the system.
void empty_cache(Device device = Device::cpu);

/// Uninitialised memory from a device's caching allocator, aligned to 64 bytes, or 256 on a GPU.
class Allocation {
 public:
  /// Who owns memory that came from elsewhere, and how to give it back.
  struct Lender {
    void* context;
    void (*give_back)(void* context);
  };

  Allocation(int64_t bytes, Device device);
  /// Borrowed memory, which has only its own alignment and is in no statistics.
  Allocation(std::byte* data, int64_t bytes, Device device, Lender lender)
      : data_(data), bytes_(bytes), device_(device), lender_(lender) {}
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  Device device() const { return device_; }

 private:
  std::byte* data_;
  int64_t bytes_;
  Device device_;
  Lender lender_{};
};

}  // namespace mantissa
