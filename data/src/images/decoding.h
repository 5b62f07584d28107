#pragma once

#include <span>

#include "images/picture.h"
#include "sources/file_tree.h"

#include "mantissa/core/tensor.h"
#include "mantissa/ops/window.h"

namespace mantissa::data {

/// Uninitialised u8 images. More than the machine's memory is an InputError that names `source`.
Tensor allocate_images(const Shape& shape, const fs::path& source);

/// Writes decoded images into a tensor.
class ImageWriter {
 public:
  explicit ImageWriter(Tensor& images);

  /// Resizes the picture if need be.
  void write(int64_t index, Picture& picture) const;

  Size2d size;

 private:
  int64_t channels_;
  uint8_t* pixels_;
};

/// How far a decoder may shrink the sides of a picture that is wanted at `size`.
int64_t least_side_to_decode(Size2d size);
void composite_on_background(Picture& picture);
/// One of contiguous u8 `images`, as a file from which to make a Picture.
std::string as_pnm_file(const Tensor& images, int64_t index);

/// What decoding found out about a file.
struct DecodedFile {
  std::string fault;  ///< Empty if it was read.
  /// A hash of the pixels, independent of the file's format and metadata and of the requested size.
  uint32_t hash = 0;
  uint32_t checksum = 0;  ///< Of the file's bytes.
  bool was_resized = false;
  bool lost_bit_depth = false;  ///< It has more than 8 bits a channel.
  bool is_exact = false;        ///< Its pixels do not depend on the decoder or the resizer.
};

enum class Hashing : bool { off, on };

/// Fills `images`, u8 [count, channels, height, width], as read_image() does.
std::vector<DecodedFile> decode_files(const FileTree& tree, std::span<const std::string> paths,
                                      Tensor& images, Hashing hashing);
/// The note on images that were rounded to 8 bits.
std::string describe_lost_bit_depth(int64_t count);

/// The median of the files' sizes, or nothing if none can be read.
std::optional<Size2d> median_size(const FileTree& tree, std::span<const std::string> paths);

/// `images` is u8 [count, 1 or 3, height, width].
Tensor resize_images(const Tensor& images, Size2d size, const fs::path& source);

}  // namespace mantissa::data
