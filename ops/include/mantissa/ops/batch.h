#pragma once

#include "mantissa/core/tensor.h"
#include "mantissa/ops/augmentation.h"

namespace mantissa::ops {

/// A whole data set, on one device.
struct ImageSource {
  Tensor images;        ///< u8, [count, channels, height, width].
  Tensor labels;        ///< i64, [count].
  Tensor pixel_values;  ///< Contiguous f32, [channels, 256]: what each byte becomes.
};

struct Batch {
  Tensor inputs, targets;
};

/// Gives f32 images, channels-last in memory, and i64 labels. `samples` is a contiguous i64 vector of valid
/// indices.
Batch assemble_batch(const ImageSource& source, const Tensor& samples, const Augmentation& augmentation);

}  // namespace mantissa::ops
