#pragma once

#include <optional>
#include <vector>

#include "mantissa/autograd/op.h"

namespace mantissa::detail {

/// The gradient of one tensor, as its uses add to it. Sums are in f32, so that a tensor with many uses loses
/// no small contribution. With `is_recorded` they are differentiable.
class GradientSum {
 public:
  void add(Tensor gradient, bool is_recorded);
  /// Costs as much as the slice, but for the first time.
  void add_slice(const Shape& whole, const SliceRange& range, Tensor gradient, bool is_recorded);

  /// Undefined if nothing was added.
  const Tensor& total();
  Tensor take() {
    total();
    return std::move(total_);
  }
  /// The same in packed f32 that nothing else refers to, as a parameter's gradient must be.
  Tensor take_own_f32();

 private:
  bool is_own_f32() const;
  void make_own_f32();
  void zero_unwritten();

  Tensor total_;
  /// While slices have only come side by side, as a chunk's do: the part of `total_` that they have filled.
  std::optional<SliceRange> written_;
  // Recorded slices wait here, and become one op.
  std::vector<Tensor> slices_;
  std::vector<SliceRange> ranges_;
  std::unique_ptr<Shape> whole_;
};

}  // namespace mantissa::detail
