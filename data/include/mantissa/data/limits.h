#pragma once

#include <cstdint>

// Input past one of these is an InputError.

namespace mantissa::data {

inline constexpr int64_t max_image_side = 16384;
inline constexpr int64_t max_image_file_bytes = int64_t{1} << 30;
inline constexpr int64_t max_line_bytes = 1 << 20;
/// Unpacked. An archive is read into memory, so that it leaves nothing on the disk.
inline constexpr int64_t max_archive_bytes = int64_t{4} << 30;

}  // namespace mantissa::data
