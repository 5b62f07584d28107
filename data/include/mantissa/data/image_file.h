#pragma once

#include <filesystem>

#include "mantissa/core/tensor.h"
#include "mantissa/data/limits.h"
#include "mantissa/ops/window.h"

namespace mantissa::data {

/// Decodes an image file to u8 [channels, height, width], with 1 channel (grey) or 3. It applies the EXIF
/// orientation, composites transparency on a contrasting background, and resizes to `size` by area averaging.
Tensor read_image(const std::filesystem::path& path, int64_t channels, Size2d size);
/// The same for several, as [count, channels, height, width]. One InputError names all that cannot be read.
Tensor read_images(const std::vector<std::filesystem::path>& paths, int64_t channels, Size2d size);

}  // namespace mantissa::data
