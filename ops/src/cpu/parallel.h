#pragma once

#include <atomic>
#include <cstdint>

namespace mantissa::ops::cpu {

/// One worker's part of a range.
struct Share {
  int64_t begin, end;
  int worker;
};

/// How many workers `items` deserve, if each costs about as much as `item_cost` element-wise operations.
/// Small jobs get one, as waking a thread would cost more than it saves.
int workers_for(int64_t items, int64_t item_cost);

namespace detail {
void run_shares(int64_t items, int workers, void (*call)(const void* body, Share share), const void* body);
}

/// Splits [0, items) evenly, the same way every time, so that sums repeat. `body` must not throw.
template <class Body>
void parallel_for(int64_t items, int workers, const Body& body) {
  if (workers == 1) return body(Share{0, items, 0});
  const auto call = [](const void* erased, Share share) { (*static_cast<const Body*>(erased))(share); };
  detail::run_shares(items, workers, call, &body);
}

/// Calls `body(item, worker)` for each item, on whichever worker is free, so that a slow core holds no other
/// up. It is for long items whose results do not depend on the worker.
template <class Body>
void parallel_claims(int64_t items, int workers, const Body& body) {
  std::atomic<int64_t> next = 0;
  parallel_for(workers, workers, [&](Share share) {
    for (int64_t item = next++; item < items; item = next++) body(item, share.worker);
  });
}

/// Sets how many threads a library that uses OpenMP takes on this thread, for the guard's lifetime.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ~ThreadLimit();
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  int outer_;
};

}  // namespace mantissa::ops::cpu
