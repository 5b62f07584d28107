#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <map>

#include "host_gpu/machine.h"

namespace host_gpu {
namespace {

size_t capacity() { return size_t{is_dry() ? 80U : 1U} << 30; }
constexpr size_t reserved = size_t{128} << 30;
/// Both the gap after each block and the blocks' alignment.
constexpr size_t guard_bytes = 256;
constexpr unsigned char not_a_number = 0xFF;

/// Addresses are never reused, so a stale one is always caught.
struct Arena {
  unsigned char* start = static_cast<unsigned char*>(
      mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  size_t used = 0;
  size_t live_bytes = 0;
  std::map<const unsigned char*, size_t> blocks;
};

void require_guards_intact();

Arena& arena() {
  static Arena* const instance = [] {
    auto* const fresh = new Arena;
    // Fewer pages make each change of protection cheaper.
    madvise(fresh->start, reserved, MADV_HUGEPAGE);
    std::atexit(require_guards_intact);
    return fresh;
  }();
  return *instance;
}

void require_guard_intact(const unsigned char* guard) {
  require(std::count(guard, guard + guard_bytes, not_a_number) == guard_bytes,
          "no kernel writes past its allocation");
}

void require_guards_intact() {
  with_device_memory([] {
    for (const auto& [block, bytes] : arena().blocks) require_guard_intact(block + bytes);
  });
}

}  // namespace

bool is_old() { return std::getenv("HOST_GPU_OLD") != nullptr; }
bool is_dry() { return std::getenv("HOST_GPU_DRY") != nullptr; }

void require(bool holds, std::string_view contract) {
  if (holds) return;
  std::cerr << "a CUDA contract was broken: " << contract << '\n';
  std::abort();
}

std::pair<const void*, size_t> block_around(const void* address) {
  const auto* place = static_cast<const unsigned char*>(address);
  auto block = arena().blocks.upper_bound(place);
  if (block == arena().blocks.begin() || (--block, place > block->first + block->second)) return {};
  return *block;
}

void require_on_device(const void* address, int64_t bytes, std::string_view what) {
  const auto [start, size] = block_around(address);
  require(
      start != nullptr && static_cast<const char*>(address) + bytes <= static_cast<const char*>(start) + size,
      std::string(what) + " lies inside one device allocation");
}

void with_device_memory(const std::function<void()>& work) {
  if (is_dry()) return;
  require(mprotect(arena().start, reserved, PROT_READ | PROT_WRITE) == 0, "the stand-in can open its memory");
  work();
  mprotect(arena().start, reserved, PROT_NONE);
}

size_t free_bytes() { return capacity() - arena().live_bytes; }

void* allocate(size_t bytes) {
  const size_t taken = (bytes + 2 * guard_bytes - 1) / guard_bytes * guard_bytes;
  if (bytes > free_bytes() || arena().used + taken > reserved) return nullptr;
  unsigned char* const block = arena().start + arena().used;
  arena().used += taken;
  arena().live_bytes += bytes;
  arena().blocks[block] = bytes;
  with_device_memory([&] { std::memset(block, not_a_number, taken); });
  return block;
}

void deallocate(void* block) {
  const auto found = arena().blocks.find(static_cast<unsigned char*>(block));
  require(found != arena().blocks.end(), "cudaFree takes a live allocation");
  with_device_memory([&] {
    require_guard_intact(found->first + found->second);
    std::memset(block, not_a_number, found->second);
  });
  arena().live_bytes -= found->second;
  arena().blocks.erase(found);
}

}  // namespace host_gpu
