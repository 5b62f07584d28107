#pragma once

#include <string>

#include "mantissa/core/tensor_map.h"

namespace mantissa::train {

/// What a group of parameters is updated with.
struct UpdateSettings {
  /// One f32 on the device, with the schedule's factor in it. Keeping it a tensor lets a GPU replay the step.
  Tensor lr;
  double momentum = 0;
  double weight_decay = 0;
};

/// The arithmetic of an optimiser of your own, for one parameter. An Optimizer that is made from it adds the
/// groups, the schedule, unscaling, clipping, skipped steps, master weights and checkpoints.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  /// Its name and any settings of its own. A checkpoint resumes only under the same.
  virtual std::string describe() const = 0;

  /// The tensors that it keeps for this f32 weight, by name.
  virtual TensorMap initial_state(const Tensor& /*weight*/) const { return {}; }

  /// What to subtract from the weight, given its true gradient after clipping. Both are f32, and neither
  /// autocast nor a tape applies. Assign new tensors to the entries of `state`, and write into none: the step
  /// may yet be skipped.
  /// A result that is not finite is an error; a GPU skips the step instead.
  virtual Tensor update(const Tensor& weight, const Tensor& gradient, TensorMap& state,
                        const UpdateSettings& settings) const = 0;
};

}  // namespace mantissa::train
