#pragma once

#include "images/decoding.h"

#include "mantissa/data/image_loader.h"

namespace mantissa::data {

/// Throws an InputError for a range that is empty or out of bounds.
void check_ranges(const RandomResizedCrop& crop);

/// How far a decoder may shrink a picture's sides, so that its smallest crop still has `size`'s detail.
int64_t least_side_to_crop(const RandomResizedCrop& crop, Size2d size);

/// The part of a picture that a sample shows in an epoch.
Region crop_region(const RandomResizedCrop& crop, Size2d picture, uint64_t seed, int64_t epoch,
                   int64_t sample);

}  // namespace mantissa::data
