#pragma once

#include "held_out.h"

#include "mantissa/data/image_data.h"

namespace mantissa::data {

/// Moves the chosen images into a set of their own. The rest are compacted in place, which saves a copy.
ImageSet extract_samples(ImageSet& set, const std::vector<bool>& is_chosen);

/// Moves about `fraction` of the training images, which `samples` describes, into the validation set.
void hold_out_validation(ImageData& data, std::vector<HashedSample> samples, double fraction);
/// For a format whose images come already decoded.
std::vector<HashedSample> hashed_images(const ImageSet& set);

/// Adds a note for each two of the sets that have images in common.
void note_shared_images(ImageData& data);

}  // namespace mantissa::data
