#pragma once

#include <map>
#include <mutex>
#include <string>

#include "mantissa/core/tensor_map.h"

namespace mantissa::amp {

/// What a recipe remembers from step to step. It lives on the device of the ops that use it.
class RoundingState {
 public:
  /// `history` is how many steps delayed scaling looks back, or 0. It starts with an empty history for
  /// each that `saved`, from state(), names.
  explicit RoundingState(int64_t history, const TensorMap& saved = {});

  /// How many finite values have saturated in training, in skipped steps too.
  int64_t saturations() const { return saturations_.item<int64_t>(); }

  /// Adds the largest magnitudes of this step to their histories if `counted`, one bool, is true, and
  /// otherwise forgets them. A Trainer calls it; a loop of your own must, with StepResult::counted().
  void end_step(const Tensor& counted);
  /// Forgets them, for a step that was abandoned.
  void discard_step();

  /// Its own tensors, to save or to load into.
  TensorMap state() const;
  /// Replaces all that it remembers.
  void take(const RoundingState& other);

  // The rest is for the policy and the trainer.

  /// A view of this step's largest magnitudes, one for each place. Undefined if there are none.
  Tensor pending_amax(Device device);
  Tensor saturation_counter(Device device);
  /// The largest amax of the earlier steps at the place `key`, or 0 before there is one. With `remember`,
  /// this step's counts towards the next's.
  Tensor delayed_amax(const std::string& key, const Tensor& amax, bool remember);

 private:
  Tensor columns(int64_t first, int64_t count) const;
  int64_t add_row(const std::string& key, Device device);

  int64_t history_;
  mutable std::mutex mutex_;
  Tensor saturations_ = Tensor::from<int64_t>({0}, {});
  /// A row for each place: the amax in use, this step's, and then the earlier steps', latest first. One table
  /// lets a few kernels end the step for all of them.
  Tensor table_;
  std::map<std::string, int64_t> rows_;
};

}  // namespace mantissa::amp
