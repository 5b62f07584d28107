#pragma once

#include <unordered_map>

#include "tape/backward_call.h"
#include "tape/gradient_sum.h"

// The walk back along a tape, for backward() and for grad().

namespace mantissa::detail {

/// What observers are shown as the call of grad(), and of the ops that it records, which they do not see run.
const Op& grad_call();

struct Seed {
  Source output;
  Tensor gradient;
};

using ParameterGradients = std::unordered_map<std::shared_ptr<ParameterState>, GradientSum>;

/// The gradient of every parameter. It frees each entry as it goes, and tells this thread's observers.
ParameterGradients consume_tape(Recording& tape, const Seed& loss, const Tensor& loss_scale);

/// Both have an element for each target.
struct FoundGradients {
  Tensors gradients;               ///< Undefined where none arrived.
  std::vector<bool> is_connected;  ///< Whether any path on the tape leads there from a seed.
};

/// The tape keeps its entries. The work is in proportion to those between the seeds and the earliest target.
FoundGradients find_gradients(Recording& tape, const std::vector<Seed>& seeds,
                              const std::vector<Source>& targets, WalkOptions options);

}  // namespace mantissa::detail
