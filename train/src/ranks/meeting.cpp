#include "ranks/meeting.h"

#include <cstdlib>
#include <limits>

#include "ranks/transport.h"

#include "mantissa/ops/runtime.h"
#include "mantissa/train/data_parallel.h"

namespace mantissa::train {
namespace {

constexpr std::chrono::seconds patience_after_failure{30};
constexpr int64_t nobody = std::numeric_limits<int64_t>::max();
constexpr int statuses = 256;

/// What each rank brings to a meeting. The largest of each is kept, so a minimum goes negated.
struct Attendance {
  int64_t purpose, minus_purpose, number;
  int64_t minus_first_fault;  ///< A rank times `statuses`, plus its status.
  int64_t is_sound;

  bool gather(std::optional<std::chrono::seconds> patience = {}) {
    // A meeting that was given up may yet be written to.
    static std::array<int64_t, 5> values;
    values = {purpose, minus_purpose, number, minus_first_fault, is_sound};
    if (!mpi::max(values, patience)) return false;
    *this = {values[0], values[1], values[2], values[3], values[4]};
    return true;
  }

  bool agrees() const { return purpose == -minus_purpose; }
  bool has_fault() const { return -minus_first_fault != nobody; }
  int failed_rank() const { return static_cast<int>(-minus_first_fault / statuses); }
  int status() const { return has_fault() ? static_cast<int>(-minus_first_fault % statuses) : 0; }
};

enum class JobState : uint8_t { alone, together, finished, broken, abandoned };
JobState job_state = JobState::alone;

void end_job(int status, void* /*unused*/) {
  leave_ranks(status);
  if (job_state == JobState::finished) return mpi::finish();
  // The launcher kills the rest once one exits, so each first gets the time to say what went wrong.
  if (job_state == JobState::abandoned || !Attendance().gather(patience_after_failure))
    mpi::abort(status != 0 ? status : 1);
}

}  // namespace

void join_ranks() {
  if (launched_ranks().count == 1 || job_state != JobState::alone) return;
  if (mpi::start()) on_exit(end_job, nullptr);
  job_state = JobState::together;
  detail::mark_ranks_joined();
  detail::share_processors_among(mpi::ranks_on_own_processors());
}

int64_t agree_on_collective(Collective collective, int64_t size, int64_t number) {
  if (job_state == JobState::alone) return number;
  if (job_state != JobState::together) throw Error("the ranks have parted, and can do no more together");
  const int64_t purpose = size * statuses + static_cast<int64_t>(collective);
  Attendance all{purpose, -purpose, number, -nobody, 1};
  all.gather();
  if (all.agrees()) return all.number;
  job_state = JobState::broken;
  if (all.has_fault()) throw RankLost(all.failed_rank(), all.status());
  throw Error(
      "the ranks are out of step: each must have the same model, seed and learning rates, and take the same "
      "steps");
}

Departure leave_ranks(int status) {
  status = static_cast<uint8_t>(status);
  const Departure by_itself{status, status != 0, job_state == JobState::alone};
  if (job_state != JobState::together) return by_itself;
  Attendance all{.minus_first_fault = status != 0 ? -(int64_t{ranks().index} * statuses + status) : -nobody,
                 .is_sound = status == 0 ? 1 : 0};
  if (!all.gather(status != 0 ? std::optional(patience_after_failure) : std::nullopt)) {
    job_state = JobState::abandoned;
    return by_itself;
  }
  job_state = all.agrees() && !all.has_fault() ? JobState::finished : JobState::broken;
  return {all.status(), all.has_fault() && all.failed_rank() == ranks().index, all.is_sound == 0};
}

void wait_for_ranks() { agree_on_collective(Collective::waiting); }

bool on_any_rank(bool condition) {
  return agree_on_collective(Collective::voting, 0, condition ? 1 : 0) == 1;
}

std::vector<double> sum_over_ranks(std::vector<double> values) {
  agree_on_collective(Collective::summing, std::ssize(values));
  if (ranks().count > 1) mpi::sum(values);
  return values;
}

std::string broadcast(std::string text, int rank) {
  if (rank < 0 || rank >= ranks().count)
    throw Error("broadcast: there is no rank ", rank, " among ", ranks().count);
  text.resize(
      agree_on_collective(Collective::broadcasting, rank, rank == ranks().index ? std::ssize(text) : 0));
  if (ranks().count > 1) mpi::broadcast(text.data(), std::ssize(text), rank);
  return text;
}

}  // namespace mantissa::train
