#pragma once

#include "mantissa/core/philox.h"

namespace mantissa::ops {

/// How an image is moved within its frame, after any mirroring.
struct Placement {
  int64_t down = 0, right = 0;
  bool mirrored = false;
};

/// A random placement for each sample, which is the same on every device.
struct Augmentation {
  RandomSequence sequence;
  int64_t most_shift = 0;
  bool flip = false;

  MANTISSA_PORTABLE Placement placement(int64_t sample) const {
    if (most_shift == 0 && !flip) return {};
    const RandomBlock bits = sequence.block(sample);
    const int64_t places = 2 * most_shift + 1;
    return {bits.words[0] % places - most_shift, bits.words[1] % places - most_shift,
            flip && bits.words[2] % 2 == 1};
  }
};

}  // namespace mantissa::ops
