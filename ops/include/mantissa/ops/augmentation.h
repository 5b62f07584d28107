#pragma once

#include "mantissa/core/philox.h"

namespace mantissa::ops {

/// How an image is moved within its frame, after any mirroring.
struct Placement {
  int64_t down = 0, right = 0;
  bool mirrored = false;
};

/// A placement for each sample, which is the same on every device.
struct Augmentation {
  RandomSequence shifts, flips;
  int64_t most_shift = 0;
  bool flip = false;
  bool reflects_edges = false;  ///< If not, what a shift uncovers is black.
  Placement common;             ///< Added to the random part.

  MANTISSA_PORTABLE Placement placement(int64_t sample) const {
    Placement result = common;
    if (flip && flips.block(sample).words[2] % 2 == 1) result.mirrored = !result.mirrored;
    if (most_shift == 0) return result;
    const RandomBlock bits = shifts.block(sample);
    const int64_t places = 2 * most_shift + 1;
    result.down += bits.words[0] % places - most_shift;
    result.right += bits.words[1] % places - most_shift;
    return result;
  }

  /// Along an axis of `size` pixels, the one that is seen at `place`, or -1 for black.
  MANTISSA_PORTABLE int64_t visible(int64_t place, int64_t size) const {
    if (place >= 0 && place < size) return place;
    if (!reflects_edges) return -1;
    const int64_t period = size > 1 ? 2 * (size - 1) : 1;
    const int64_t phase = (place < 0 ? -place : place) % period;
    return phase < size ? phase : period - phase;
  }
};

}  // namespace mantissa::ops
