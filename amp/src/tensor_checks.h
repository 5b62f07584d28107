#pragma once

#include <cmath>

#include "mantissa/amp/policy.h"
#include "mantissa/ops/reduce.h"

// What the observers that explain a run share.

namespace mantissa::amp {

inline bool has_floats(const Tensor& tensor) {
  return tensor.defined() && is_floating(tensor.dtype()) && tensor.numel() > 0;
}

/// NaN if any element is. Without floating elements it is 0.
inline float reduce_all(ops::Reducer reducer, const Tensor& tensor) {
  if (!has_floats(tensor)) return 0;
  return ops::reduce(reducer, tensor, Axes::iota(tensor.rank()), DType::f32).item();
}

inline float amax(const Tensor& tensor) { return reduce_all(ops::Reducer::absolute_max, tensor); }

inline bool is_forward(Site site) { return site <= Site::forward_output; }

}  // namespace mantissa::amp
