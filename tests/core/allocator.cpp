#include "mantissa/core/allocator.h"

#include <algorithm>
#include <random>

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

TEST_CASE("large blocks never overlap, and memory that one size released serves another") {
  constexpr int64_t unit = 128 << 10;
  empty_cache();
  reset_peak_memory();
  const MemoryStats before = memory_stats();
  std::mt19937 random(0);
  std::vector<std::unique_ptr<Allocation>> blocks(16);
  for (int i = 0; i < 2000; ++i) {
    auto& block = blocks[random() % blocks.size()];
    block.reset();
    auto fresh = std::make_unique<Allocation>(unit + random() % (32 * unit), Device::cpu);
    REQUIRE(std::ranges::none_of(blocks, [&](const auto& other) {
      return other && other->data() < fresh->data() + fresh->bytes() &&
             fresh->data() < other->data() + other->bytes();
    }));
    fresh->data()[0] = fresh->data()[fresh->bytes() - 1] = std::byte{1};
    block = std::move(fresh);
  }
  blocks.resize(1);
  const MemoryStats after = memory_stats();
  CHECK(after.cached_bytes - before.cached_bytes < 3 * (after.peak_bytes - before.live_bytes) / 2);
  empty_cache();
  CHECK(blocks[0]->data()[0] == std::byte{1});
  CHECK(blocks[0]->data()[blocks[0]->bytes() - 1] == std::byte{1});
}

TEST_CASE("a view keeps its storage alive") {
  const int64_t before = memory_stats().live_bytes;
  Tensor corner = Tensor::empty({64, 64}).as_strided({1}, {1}, 0);
  CHECK(memory_stats().live_bytes - before == 64 * 64 * 4);
  corner = {};
  CHECK(memory_stats().live_bytes == before);
}
