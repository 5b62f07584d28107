#pragma once

#include <forward_list>

#include "tape/recording.h"

namespace mantissa::detail {

struct WalkOptions {
  /// As in mantissa::grad(). The gradients then keep clear of f16 and of a recipe's unscaled formats.
  bool lacks_loss_scale = false;
  bool is_recorded = false;
};

/// One entry's backward pass, which Backward presents to its op.
struct BackwardState {
  Recording& tape;
  WalkOptions options;
  int index = 0;        ///< Of the entry.
  Rounder own_rounder;  ///< Only without a loss scale.
  Tensors output_grads;
  std::vector<bool> is_wanted;  ///< For each input, as are the next two.
  Tensors input_grads;
  std::vector<std::optional<SliceRange>> slices;
  std::forward_list<Tensor> converted_saved;

  const Entry& entry() const { return tape.entry(index); }
  const Rounder& rounder() const { return options.lacks_loss_scale ? own_rounder : entry().rounder; }
  DType in_range(DType dtype) const {
    return options.lacks_loss_scale && dtype == DType::f16 ? DType::f32 : dtype;
  }
};

/// Fills in the input gradients from the output gradients.
void run_backward(BackwardState& state);

}  // namespace mantissa::detail
