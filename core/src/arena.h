#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>

namespace mantissa::detail {

/// The host's large blocks, cut from a few long stretches of address space on huge pages. Released neighbours
/// merge, so memory that one size gave up serves the next, and a process stays near the peak of its tensors.
///
/// A page costs nothing until a block first covers it. It is not thread-safe.
class Arena {
 public:
  /// Null if the system has no room. `size` is a multiple of 64.
  std::byte* take(int64_t size);
  void give_back(std::byte* block, int64_t size);
  /// Returns the memory of the free ranges to the system.
  void trim();

  /// The sum of the free ranges.
  int64_t idle_bytes() const { return idle_bytes_; }

 private:
  struct Segment {
    int64_t size;
    int64_t used = 0;  ///< No block has reached past this.
  };
  using Ranges = std::map<std::byte*, int64_t>;

  std::byte* extend(int64_t size);
  void add_free(std::byte* start, int64_t size);
  void remove_free(Ranges::iterator range);

  std::map<std::byte*, Segment> segments_;
  Ranges free_;  ///< All lie in the used parts of segments.
  std::set<std::pair<int64_t, std::byte*>> free_by_size_;
  int64_t idle_bytes_ = 0;
};

}  // namespace mantissa::detail
