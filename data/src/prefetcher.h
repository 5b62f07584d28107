#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "mantissa/data/loader.h"

namespace mantissa::data {

/// All that a batch depends on. Its index would not do, as a rank's share changes once the ranks have joined.
struct BatchRequest {
  int64_t epoch;
  std::vector<int64_t> samples;

  bool operator==(const BatchRequest&) const = default;
};

/// Threads that make the batches after the one that was last asked for.
class Prefetcher {
 public:
  /// It may throw, and should once `is_dropped`.
  using Make = std::function<Batch(const BatchRequest& request, const std::atomic<bool>& is_dropped)>;

  Prefetcher(int64_t workers, int64_t batches_per_worker, Make make);
  /// Waits for the calls of `make` that are under way.
  ~Prefetcher() { stop(); }
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;

  /// Gives the batch, or throws what making it threw. Of the `remaining` batches after it, the workers go on
  /// to `later(1)`, `later(2)` and so on, and drop any other that they had begun.
  Batch take(const BatchRequest& request, int64_t remaining,
             const std::function<BatchRequest(int64_t ahead)>& later);

 private:
  struct Job {
    explicit Job(BatchRequest given) : request(std::move(given)) {}

    BatchRequest request;
    Batch batch;
    std::exception_ptr error;
    bool is_claimed = false, is_done = false;
    std::atomic<bool> is_dropped = false;
  };

  void work();
  /// Waits for a job. Null once it is time to stop.
  std::shared_ptr<Job> claim();
  void stop();

  Make make_;
  int64_t most_ahead_;
  std::mutex taking_;  ///< Copies of a loader share one Prefetcher, and may be on different threads.
  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::deque<std::shared_ptr<Job>> jobs_;  ///< For consecutive batches, from the one that is due next.
  bool is_stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace mantissa::data
