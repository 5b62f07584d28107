#include "mantissa/core/allocator.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <limits>
#include <mutex>
#include <vector>

#include "arena.h"

#include "mantissa/core/error.h"
#include "mantissa/core/gpu.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)(address), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)(address), (void)(bytes))
#endif

namespace mantissa {
namespace {

using Blocks = std::vector<std::byte*>;

struct Bin {
  int64_t size = 0;
  Blocks blocks;
};

struct HostMemory {
  static constexpr int64_t alignment = 64;
  /// Below this, finding a block's neighbours would take longer than most kernels that use it.
  static constexpr int64_t least_in_arena = 128 << 10;

  static std::byte* allocate(int64_t size) {
    return static_cast<std::byte*>(std::aligned_alloc(alignment, size));
  }
  static void deallocate(std::byte* block) { std::free(block); }
  static std::string shortage() { return "out of memory"; }

  /// The block released last is the likeliest to be in the processor's cache.
  static void keep(Blocks& blocks, std::byte* block) { blocks.push_back(block); }

  static void mark_usable(std::byte* block, int64_t size, int64_t usable) {
    ASAN_POISON_MEMORY_REGION(block, size);
    ASAN_UNPOISON_MEMORY_REGION(block, usable);
  }

  std::mutex mutex;
};

/// The GPU has one stream, so a released block can be handed out at once: its next use follows its last.
struct GpuMemory {
  static constexpr int64_t alignment = 256;
  static constexpr int64_t least_in_arena = std::numeric_limits<int64_t>::max();

  static std::byte* allocate(int64_t size) { return detail::gpu().allocate(size); }
  static void deallocate(std::byte* block) { detail::gpu().deallocate(block); }
  static std::string shortage() {
    return concat("out of GPU memory, with ", detail::gpu().free_bytes(), " bytes free");
  }

  /// The lowest address goes out first. Addresses then depend on what is live and not on the order of earlier
  /// releases, so one step gets those of the last and its graph can be replayed.
  static void keep(Blocks& blocks, std::byte* block) {
    blocks.insert(std::ranges::upper_bound(blocks, block, std::greater()), block);
  }

  static void mark_usable(std::byte* /*block*/, int64_t /*size*/, int64_t /*usable*/) {}

  /// The GPU's own, as each calls the other.
  std::recursive_mutex& mutex = detail::gpu().mutex;
};

/// Keeps released blocks by size. A training step asks for the same sizes as the one before it, so after the
/// first steps none reaches the system. The host's large blocks go to an arena instead.
template <class Memory>
class CachingAllocator {
 public:
  std::byte* acquire(int64_t bytes) {
    const int64_t size = block_size(bytes);
    const std::lock_guard lock(memory_.mutex);
    std::byte* block = size >= Memory::least_in_arena ? take_from_arena(size) : take_cached(size);
    ++stats_.allocations;
    stats_.live_bytes += size;
    stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.live_bytes);
    highest_peak_ = std::max(highest_peak_, stats_.live_bytes);
    Memory::mark_usable(block, size, bytes);
    return block;
  }

  void release(std::byte* block, int64_t bytes) {
    const int64_t size = block_size(bytes);
    Memory::mark_usable(block, size, 0);
    const std::lock_guard lock(memory_.mutex);
    stats_.live_bytes -= size;
    if (size >= Memory::least_in_arena) return arena_.give_back(block, size);
    Memory::keep(free_blocks(size), block);
    stats_.cached_bytes += size;
  }

  MemoryStats stats() {
    const std::lock_guard lock(memory_.mutex);
    MemoryStats stats = stats_;
    stats.cached_bytes += arena_.idle_bytes();
    return stats;
  }

  void reset_peak() {
    const std::lock_guard lock(memory_.mutex);
    stats_.peak_bytes = stats_.live_bytes;
  }

  void empty_cache() {
    const std::lock_guard lock(memory_.mutex);
    free_cached_blocks();
    arena_.trim();
  }

 private:
  /// Eight sizes to each doubling: similar requests share blocks, and at most an eighth is wasted.
  static int64_t block_size(int64_t bytes) {
    constexpr int64_t page = 4096;
    if (bytes > Memory::least_in_arena) return (bytes + page - 1) / page * page;
    const auto step =
        std::max(Memory::alignment, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8));
    return std::max(Memory::alignment, (bytes + step - 1) & -step);
  }

  /// Those sizes differ in their first four bits, which index faster than a hash would.
  Blocks& free_blocks(int64_t size) {
    const auto shift = std::bit_width(static_cast<uint64_t>(size)) - 4;
    Bin& bin = bins_[8 * shift + (size >> shift & 7)];
    bin.size = size;
    return bin.blocks;
  }

  std::byte* take_cached(int64_t size) {
    Blocks& cached = free_blocks(size);
    if (cached.empty()) return allocate_from_system(size);
    std::byte* block = cached.back();
    cached.pop_back();
    stats_.cached_bytes -= size;
    return block;
  }

  std::byte* take_from_arena(int64_t size) {
    const int64_t idle = arena_.idle_bytes();
    std::byte* block = retrying([&] { return arena_.take(size); }, size);
    if (arena_.idle_bytes() != idle - size) ++stats_.system_allocations;
    return block;
  }

  /// Empties the cache for a second try.
  template <class Allocate>
  std::byte* retrying(Allocate allocate, int64_t size) {
    if (std::byte* block = allocate()) return block;
    free_cached_blocks();
    arena_.trim();
    if (std::byte* block = allocate()) return block;
    throw Error(Memory::shortage(), ": asked for ", size, " bytes while tensors hold ", stats_.live_bytes);
  }

  std::byte* allocate_from_system(int64_t size) {
    // Shapes that keep changing would otherwise grow the cache without bound.
    constexpr int64_t always_allowed = int64_t{256} << 20;
    if (stats_.cached_bytes > std::max(always_allowed, 4 * highest_peak_)) free_cached_blocks();
    std::byte* block = retrying([&] { return Memory::allocate(size); }, size);
    ++stats_.system_allocations;
    return block;
  }

  void free_cached_blocks() {
    for (auto& [size, blocks] : bins_) {
      for (; !blocks.empty(); blocks.pop_back(), stats_.cached_bytes -= size)
        Memory::deallocate(blocks.back());
    }
  }

  Memory memory_;
  std::array<Bin, size_t{8} * 64> bins_;
  detail::Arena arena_;
  MemoryStats stats_;
  int64_t highest_peak_ = 0;  ///< Never reset, so that measuring does not empty the cache.
};

template <class Memory>
CachingAllocator<Memory>& allocator() {
  // Never destroyed: a user's static tensors may be released after this file's statics.
  static auto* const instance = new CachingAllocator<Memory>;
  return *instance;
}

template <class Use>
auto with_allocator(Device device, Use use) {
  return device == Device::cpu ? use(allocator<HostMemory>()) : use(allocator<GpuMemory>());
}

}  // namespace

MemoryStats memory_stats(Device device) {
  return with_allocator(device, [](auto& cache) { return cache.stats(); });
}

void reset_peak_memory(Device device) {
  with_allocator(device, [](auto& cache) { cache.reset_peak(); });
}

void empty_cache(Device device) {
  with_allocator(device, [](auto& cache) { cache.empty_cache(); });
}

Allocation::Allocation(int64_t bytes, Device device)
    : data_(with_allocator(device, [=](auto& cache) { return cache.acquire(bytes); })),
      bytes_(bytes),
      device_(device) {}

Allocation::~Allocation() {
  if (lender_.give_back == nullptr) {
    with_allocator(device_, [this](auto& cache) { cache.release(data_, bytes_); });
    return;
  }
  try {
    // The lender knows nothing of our stream. If the GPU has failed, its next user hears of that.
    if (device_ == Device::cuda) detail::gpu().wait_until_idle();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
  lender_.give_back(lender_.context);
}

}  // namespace mantissa
