#include "mantissa/core/allocator.h"

#include "support/checks.h"

using namespace mantissa;

TEST_CASE("released memory is reused, and the statistics follow it") {
  constexpr int64_t bytes = 1 << 20;
  empty_cache();
  reset_peak_memory();
  const MemoryStats before = memory_stats();
  for (int i = 0; i < 3; ++i) {
    const Allocation block(bytes, Device::cpu);
    CHECK(reinterpret_cast<uintptr_t>(block.data()) % 64 == 0);
    CHECK(memory_stats().live_bytes == before.live_bytes + bytes);
  }
  const MemoryStats after = memory_stats();
  CHECK(after.live_bytes == before.live_bytes);
  CHECK(after.peak_bytes == before.live_bytes + bytes);
  CHECK(after.cached_bytes == bytes);
  CHECK(after.allocations == before.allocations + 3);
  CHECK(after.system_allocations == before.system_allocations + 1);
  empty_cache();
  CHECK(memory_stats().cached_bytes == 0);
}

TEST_CASE("a view keeps its storage alive") {
  const int64_t before = memory_stats().live_bytes;
  Tensor corner = Tensor::empty({64, 64}).as_strided({1}, {1}, 0);
  CHECK(memory_stats().live_bytes - before == 64 * 64 * 4);
  corner = {};
  CHECK(memory_stats().live_bytes == before);
}
