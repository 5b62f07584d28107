#include "arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace mantissa::detail {
namespace {

constexpr int64_t huge_page = int64_t{2} << 20;
constexpr int64_t usual_segment = int64_t{1} << 30;

std::byte* map_segment(int64_t size) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  // Kernels stride through more memory than the processor can address in small pages. It is only advice.
  madvise(start, size, MADV_HUGEPAGE);
  return static_cast<std::byte*>(start);
}

/// Of the whole pages in a range.
void release_pages(std::byte* start, int64_t size) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t skipped = -reinterpret_cast<intptr_t>(start) & (page - 1);
  if (size > skipped) madvise(start + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

}  // namespace

std::byte* Arena::take(int64_t size) {
  const auto fit = free_by_size_.lower_bound({size, nullptr});
  if (fit == free_by_size_.end()) return extend(size);
  const auto [room, block] = *fit;
  remove_free(free_.find(block));
  if (room > size) add_free(block + size, room - size);
  return block;
}

/// A free range at the end of a segment's used part becomes the start of the block.
std::byte* Arena::extend(int64_t size) {
  for (auto& [start, segment] : segments_) {
    std::byte* const end = start + segment.used;
    auto last = free_.lower_bound(end);
    const bool ends_free =
        last != free_.begin() && (--last)->first >= start && last->first + last->second == end;
    const int64_t growth = size - (ends_free ? last->second : 0);
    if (segment.used + growth > segment.size) continue;
    if (ends_free) remove_free(last);
    segment.used += growth;
    return end + growth - size;
  }
  // A limit on address space may still leave room for the block alone.
  const int64_t least = (size + huge_page - 1) / huge_page * huge_page;
  for (const int64_t length : {std::max(least, usual_segment), least}) {
    if (std::byte* start = map_segment(length)) {
      segments_.emplace(start, Segment{length, size});
      return start;
    }
  }
  return nullptr;
}

void Arena::give_back(std::byte* block, int64_t size) {
  // Segments may lie side by side, but a range stays within one.
  if (const auto next = free_.find(block + size); next != free_.end() && !segments_.contains(next->first)) {
    size += next->second;
    remove_free(next);
  }
  auto previous = free_.lower_bound(block);
  if (previous != free_.begin() && !segments_.contains(block) &&
      (--previous)->first + previous->second == block) {
    block = previous->first;
    size += previous->second;
    remove_free(previous);
  }
  add_free(block, size);
}

void Arena::trim() {
  for (const auto& [start, size] : Ranges(free_)) {
    release_pages(start, size);
    const auto segment = std::prev(segments_.upper_bound(start));
    if (start + size != segment->first + segment->second.used) continue;
    remove_free(free_.find(start));
    segment->second.used -= size;
    if (segment->second.used > 0) continue;
    munmap(segment->first, segment->second.size);
    segments_.erase(segment);
  }
}

void Arena::add_free(std::byte* start, int64_t size) {
  idle_bytes_ += size;
  free_.emplace(start, size);
  free_by_size_.emplace(size, start);
}

void Arena::remove_free(Ranges::iterator range) {
  idle_bytes_ -= range->second;
  free_by_size_.erase({range->second, range->first});
  free_.erase(range);
}

}  // namespace mantissa::detail
