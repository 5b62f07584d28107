#pragma once

#include <optional>

#include "mantissa/core/tensor.h"

namespace mantissa {

/// The axes to reduce: one, a list, or by default all of them.
class ReducedAxes {
 public:
  ReducedAxes() = default;
  ReducedAxes(int64_t axis) : axes_(Axes{axis}) {}
  ReducedAxes(std::initializer_list<int64_t> axes) : axes_(axes) {}
  ReducedAxes(const Axes& axes) : axes_(axes) {}

  Axes resolve(std::string_view op, int rank) const {
    return axes_ ? resolve_axes(op, *axes_, rank) : Axes::iota(rank);
  }

 private:
  std::optional<Axes> axes_;
};

// With `keepdim`, the reduced axes stay in the result with size 1. Sums are taken in at least fp32.

/// Integers and booleans give i64, in these three.
Tensor sum(const Tensor& x, const ReducedAxes& axes = {}, bool keepdim = false);
Tensor prod(const Tensor& x, const ReducedAxes& axes = {}, bool keepdim = false);
/// The running totals along one axis.
Tensor cumsum(const Tensor& x, int64_t axis);

Tensor mean(const Tensor& x, const ReducedAxes& axes = {}, bool keepdim = false);
/// The Euclidean norm.
Tensor norm(const Tensor& x, const ReducedAxes& axes = {}, bool keepdim = false);

struct VarianceOptions {
  int64_t correction = 1;  ///< The sum of squares is divided by the count less this.
  bool keepdim = false;
};
Tensor var(const Tensor& x, const ReducedAxes& axes = {}, const VarianceOptions& options = {});

/// log(sum(exp(x))), without overflow.
Tensor logsumexp(const Tensor& x, const ReducedAxes& axes = {}, bool keepdim = false);

/// NaN wins, and ties share the gradient.
Tensor amax(const Tensor& x, const ReducedAxes& axes = {}, bool keepdim = false);
Tensor amin(const Tensor& x, const ReducedAxes& axes = {}, bool keepdim = false);

/// Booleans. Anything but zero is true.
Tensor any(const Tensor& x, const ReducedAxes& axes = {}, bool keepdim = false);
Tensor all(const Tensor& x, const ReducedAxes& axes = {}, bool keepdim = false);

/// The first index of the extreme, as i64. Over several axes, it counts through them in row-major order.
Tensor argmax(const Tensor& x, const ReducedAxes& axes = {}, bool keepdim = false);
Tensor argmin(const Tensor& x, const ReducedAxes& axes = {}, bool keepdim = false);

}  // namespace mantissa
