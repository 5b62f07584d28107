#pragma once

#include "cuda/launch/launch.h"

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
  RandomSequence shifts, flips;
  int64_t most_shift, down, right;
  Word<bool> flip, reflects_edges, mirrored;
  float* inputs;
  int64_t* targets;

  MANTISSA_PORTABLE void operator()(int64_t i) const {
    const int64_t position = i / (height * width);
    const int64_t sample = samples[position];
    if (i % (height * width) == 0) targets[position] = labels[sample * label_stride];

    const Augmentation augmentation{shifts, flips, most_shift, flip, reflects_edges, {down, right, mirrored}};
    const Placement placement = augmentation.placement(sample);
    const int64_t y = augmentation.visible(i / width % height - placement.down, height);
    const int64_t x = augmentation.visible(i % width - placement.right, width);
    const bool inside = y >= 0 && x >= 0;
    const int64_t first = sample * image_strides[0] + y * image_strides[2] +
                          (placement.mirrored ? width - 1 - x : x) * image_strides[3];
    for (int64_t channel = 0; channel < channels; ++channel)
      inputs[i * channels + channel] =
          pixel_values[256 * channel + (inside ? images[first + channel * image_strides[1]] : 0)];
  }
};

MANTISSA_LAUNCHES(ForEach<AssembleBatch>)

}  // namespace mantissa::ops::cuda
