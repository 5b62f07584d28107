#pragma once

#include <algorithm>
#include <numeric>

#include "mantissa/autograd/functions.h"
#include "mantissa/core/ranks.h"
#include "mantissa/train/task.h"

// Gradient accumulation, for the tasks that make a step from several of a loader's batches.

namespace mantissa::train {

inline void check_accumulation(int64_t batches_per_step) {
  if (batches_per_step < 1 || batches_per_step > max_elements)
    throw InputError("a step must accumulate from 1 to 2^40 batches, but got ", batches_per_step);
}

/// The loader's batches that make up a step. An epoch's last step may have fewer.
inline IndexRange batches_of_step(int64_t step, int64_t batches_per_step, int64_t batches) {
  const int64_t first = step * batches_per_step;
  // Past the end it gives one, for the loader to refuse.
  return {first, first + std::clamp<int64_t>(batches - first, 1, batches_per_step)};
}

/// A batch that is too small to share out goes whole to every rank, and must not count once for each.
inline int64_t micro_batch_weight(int64_t own_terms, bool is_shared_out) {
  return is_shared_out ? own_terms * ranks().count : own_terms;
}

/// The loss of a whole step, in one pass.
inline Tensor mean_of_micro_batches(Task& task) {
  const std::vector<int64_t> sizes = task.micro_batch_sizes();
  if (sizes.empty()) return task.micro_batch_loss(0);
  const double total = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  Tensor mean;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Tensor part = task.micro_batch_loss(i) * (static_cast<double>(sizes[i]) / total);
    mean = i == 0 ? part : mean + part;
  }
  return mean;
}

}  // namespace mantissa::train
