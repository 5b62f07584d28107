#pragma once

#include "mantissa/core/tensor.h"

namespace mantissa::models::airbench {

inline constexpr int64_t patch_side = 2;

/// Each filter comes with its negative, so that the activation after it loses nothing.
inline int64_t filter_count(int64_t channels) { return 2 * channels * patch_side * patch_side; }

/// Filters whose outputs on these images are uncorrelated and of about unit size: the eigenvectors of the
/// patches' uncentred covariance, each over the root of its eigenvalue.
Tensor whitening_filters(const Tensor& images);

}  // namespace mantissa::models::airbench
