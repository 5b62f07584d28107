#pragma once

#include <string>
#include <vector>

#include "mantissa/core/error.h"
#include "mantissa/core/ranks.h"

// What the ranks of a job do together. Every rank must make the same calls in the same order, from one
// thread; ranks that do not get an error, not a hang. In a process that is alone, these do next to nothing.

namespace mantissa::train {

/// Starts MPI if the process is one of several that were launched together, and has not done so yet. A
/// Trainer calls it.
void join_ranks();

void wait_for_ranks();
bool on_any_rank(bool condition);
std::vector<double> sum_over_ranks(std::vector<double> values);
/// Gives every rank the text of `rank`.
std::string broadcast(std::string text, int rank = 0);

/// Another rank has failed, and says why itself.
class RankLost : public Error {
 public:
  RankLost(int rank, int exit_status) : Error("rank ", rank, " has failed"), status(exit_status) {}

  int status;
};

struct Departure {
  int status;           ///< That of the first rank that failed, or 0.
  bool is_first_fault;  ///< Whether this is that rank, and so the one to report.
  bool all_failed;
};

/// Tells the others that this rank is ending with an exit status. exit() does so too, so it is needed only to
/// report a failure once, or before MPI_Finalize() in a program that started MPI itself. A rank that has
/// failed waits at most 30 seconds for the others.
Departure leave_ranks(int status);

}  // namespace mantissa::train
