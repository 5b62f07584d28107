#pragma once

#include <filesystem>

#include "mantissa/core/tensor.h"
#include "mantissa/data/limits.h"
#include "mantissa/ops/window.h"

namespace mantissa::data {

/// Decodes a PNG, JPEG or BMP file to u8 [channels, height, width], with 1 channel (grey) or 3. Transparency
/// and EXIF rotation are ignored. An image of another size is stretched to `size`, by averaging over areas.
Tensor read_image(const std::filesystem::path& path, int64_t channels, Size2d size);

}  // namespace mantissa::data
