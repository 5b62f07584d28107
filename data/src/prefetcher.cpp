#include "prefetcher.h"

#include <algorithm>
#include <utility>

#include "mantissa/core/error.h"
#include "mantissa/ops/runtime.h"

namespace mantissa::data {

Prefetcher::Prefetcher(int64_t workers, int64_t batches_per_worker, Make make) : make_(std::move(make)) {
  constexpr int64_t most_per_worker = 1024;
  if (workers < 1 || workers > max_threads)
    throw InputError("num_workers must be from 0 to ", max_threads, ", but is ", workers);
  if (batches_per_worker < 1 || batches_per_worker > most_per_worker)
    throw InputError("prefetch_factor must be from 1 to ", most_per_worker, ", but is ", batches_per_worker);
  most_ahead_ = workers * batches_per_worker;
  try {
    for (int64_t worker = 0; worker < workers; ++worker) workers_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    stop();
    throw Error("DataLoader: cannot start ", workers, " workers: ", error.what());
  }
}

Batch Prefetcher::take(const BatchRequest& request, int64_t remaining,
                       const std::function<BatchRequest(int64_t)>& later) {
  const std::lock_guard one_at_a_time(taking_);
  std::unique_lock lock(mutex_);
  while (!jobs_.empty() && jobs_.front()->request != request) {
    jobs_.front()->is_dropped = true;
    jobs_.pop_front();
  }
  if (jobs_.empty()) jobs_.push_back(std::make_shared<Job>(request));
  while (std::ssize(jobs_) <= std::min(remaining, most_ahead_))
    jobs_.push_back(std::make_shared<Job>(later(std::ssize(jobs_))));
  has_changed_.notify_all();

  const std::shared_ptr<Job> wanted = jobs_.front();
  has_changed_.wait(lock, [&] { return wanted->is_done; });
  jobs_.pop_front();
  if (wanted->error) std::rethrow_exception(wanted->error);
  return std::move(wanted->batch);
}

std::shared_ptr<Prefetcher::Job> Prefetcher::claim() {
  std::unique_lock lock(mutex_);
  for (; !is_stopping_; has_changed_.wait(lock)) {
    for (const std::shared_ptr<Job>& job : jobs_) {
      if (!std::exchange(job->is_claimed, true)) return job;
    }
  }
  return nullptr;
}

void Prefetcher::work() {
  while (const std::shared_ptr<Job> job = claim()) {
    try {
      job->batch = make_(job->request, job->is_dropped);
    } catch (...) {
      job->error = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    job->is_done = true;
    has_changed_.notify_all();
  }
}

void Prefetcher::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    for (const std::shared_ptr<Job>& job : jobs_) job->is_dropped = true;
  }
  has_changed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

}  // namespace mantissa::data
