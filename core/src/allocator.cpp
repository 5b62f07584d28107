#include "mantissa/core/allocator.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "mantissa/core/error.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)0)
#endif

namespace mantissa {
namespace {

constexpr int64_t alignment = 64;

/// Eight sizes to each doubling: similar requests share blocks, and at most an eighth is wasted.
int64_t block_size(int64_t bytes) {
  const auto step =
      std::max(alignment, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8));
  return std::max(alignment, (bytes + step - 1) / step * step);
}

/// Keeps released blocks by size. A training step asks for the same sizes as the one before it, so after the
/// first steps none reaches the system.
class CachingAllocator {
 public:
  std::byte* acquire(int64_t bytes) {
    const int64_t size = block_size(bytes);
    const std::lock_guard lock(mutex_);
    std::vector<std::byte*>& cached = free_blocks_[size];
    std::byte* block = nullptr;
    if (cached.empty()) {
      block = allocate_from_system(size);
    } else {
      // The block released last is the likeliest to be in the processor's cache.
      block = cached.back();
      cached.pop_back();
      stats_.cached_bytes -= size;
    }
    ++stats_.allocations;
    stats_.live_bytes += size;
    stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.live_bytes);
    ASAN_UNPOISON_MEMORY_REGION(block, bytes);
    return block;
  }

  void release(std::byte* block, int64_t bytes) {
    const int64_t size = block_size(bytes);
    ASAN_POISON_MEMORY_REGION(block, size);
    const std::lock_guard lock(mutex_);
    free_blocks_[size].push_back(block);
    stats_.live_bytes -= size;
    stats_.cached_bytes += size;
  }

  MemoryStats stats() {
    const std::lock_guard lock(mutex_);
    return stats_;
  }

  void reset_peak() {
    const std::lock_guard lock(mutex_);
    stats_.peak_bytes = stats_.live_bytes;
  }

  void empty_cache() {
    const std::lock_guard lock(mutex_);
    free_cached_blocks();
  }

 private:
  std::byte* allocate_from_system(int64_t size) {
    // Shapes that keep changing would otherwise grow the cache without bound.
    constexpr int64_t always_allowed = int64_t{256} << 20;
    if (stats_.cached_bytes > std::max(always_allowed, 4 * stats_.peak_bytes)) free_cached_blocks();

    void* block = std::aligned_alloc(alignment, size);
    if (block == nullptr) {
      free_cached_blocks();
      block = std::aligned_alloc(alignment, size);
    }
    if (block == nullptr) {
      throw Error("out of memory: asked for ", size, " bytes with ", stats_.live_bytes, " in use");
    }
    ++stats_.system_allocations;
    ASAN_POISON_MEMORY_REGION(block, size);
    return static_cast<std::byte*>(block);
  }

  void free_cached_blocks() {
    for (auto& [size, blocks] : free_blocks_) {
      for (std::byte* block : blocks) std::free(block);
      blocks.clear();
    }
    stats_.cached_bytes = 0;
  }

  std::mutex mutex_;
  std::unordered_map<int64_t, std::vector<std::byte*>> free_blocks_;
  MemoryStats stats_;
};

CachingAllocator& allocator_for(Device device) {
  require_available(device);
  // Never destroyed: a user's static tensors may be released after this file's statics.
  static auto* const host = new CachingAllocator;
  return *host;
}

}  // namespace

MemoryStats memory_stats(Device device) { return allocator_for(device).stats(); }
void reset_peak_memory(Device device) { allocator_for(device).reset_peak(); }
void empty_cache(Device device) { allocator_for(device).empty_cache(); }

Allocation::Allocation(int64_t bytes, Device device)
    : data_(allocator_for(device).acquire(bytes)), bytes_(bytes), device_(device) {}

Allocation::~Allocation() { allocator_for(device_).release(data_, bytes_); }

}  // namespace mantissa
