#pragma once

#include "run/best_epoch.h"

namespace mantissa::train {

/// Throws an InputError for a length or an interval that is out of range.
int64_t total_steps(const Task& task, const RunOptions& options);
/// Throws an InputError on a rank that was set up otherwise than the first.
void require_first_ranks_settings(const RunOptions& options, const BestEpoch& best, const Trainer& trainer);

}  // namespace mantissa::train
