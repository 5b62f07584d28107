#pragma once

#include "cuda/kernels/elements.h"

#include "mantissa/ops/augmentation.h"

namespace mantissa::ops::cuda {

/// One pixel of the batch, with all its channels, for each i.
struct AssembleBatch {
  const uint8_t* images;
  const int64_t* labels;
  const int64_t* samples;
  const float* pixel_values;
  int64_t image_strides[4], label_stride;
  int64_t channels, height, width;
  RandomSequence sequence;
  int64_t most_shift;
  Word<bool> flip;
  float* inputs;
  int64_t* targets;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    const int64_t position = i / (height * width);
    const int64_t sample = samples[position];
    if (i % (height * width) == 0) targets[position] = labels[sample * label_stride];

    const Placement placement = Augmentation{sequence, most_shift, flip}.placement(sample);
    const int64_t y = i / width % height - placement.down;
    const int64_t x = i % width - placement.right;
    const bool inside = y >= 0 && y < height && x >= 0 && x < width;
    const int64_t first = sample * image_strides[0] + y * image_strides[2] +
                          (placement.mirrored ? width - 1 - x : x) * image_strides[3];
    for (int64_t channel = 0; channel < channels; ++channel)
      inputs[i * channels + channel] =
          pixel_values[256 * channel + (inside ? images[first + channel * image_strides[1]] : 0)];
  }
};

}  // namespace mantissa::ops::cuda
