#pragma once

#include <span>

#include "images/picture.h"
#include "sources/file_tree.h"

#include "mantissa/core/tensor.h"
#include "mantissa/data/image_transform.h"

namespace mantissa::data {

/// Uninitialised u8 images. More than the machine's memory is an InputError that names `source`.
Tensor allocate_images(const Shape& shape, const fs::path& source);

struct Region {
  int64_t top, left;
  Size2d size;
};

/// Writes decoded images into a tensor.
class ImageWriter {
 public:
  /// Without a `crop`, pictures are resized whole.
  ImageWriter(Tensor& images, std::optional<CenterCrop> crop);

  /// Resizes the picture if need be.
  void write(int64_t index, Picture& picture) const;
  /// Resizes a part of it instead.
  void write(int64_t index, const Picture& picture, const Region& part) const;

  bool crops() const { return crop_.has_value(); }
  /// How far a decoder may shrink a picture's sides.
  int64_t least_side_to_decode() const;

  Size2d size;

 private:
  /// As u8 [channels, height, width].
  Tensor planes_of(const Picture& picture) const;
  void store(int64_t index, const Tensor& image) const;

  int64_t channels_;
  uint8_t* pixels_;
  std::optional<CenterCrop> crop_;
};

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

/// Fills the writer's images, as read_image() does.
std::vector<DecodedFile> decode_files(const FileTree& tree, std::span<const std::string> paths,
                                      const ImageWriter& writer, Hashing hashing);
/// The note on images that were rounded to 8 bits.
std::string describe_lost_bit_depth(int64_t count);

/// The median of the files' sizes, or nothing if none can be read.
std::optional<Size2d> median_size(const FileTree& tree, std::span<const std::string> paths);

/// `images` is u8 [count, 1 or 3, height, width].
Tensor resize_images(const Tensor& images, Size2d size, const std::optional<CenterCrop>& crop,
                     const fs::path& source);

}  // namespace mantissa::data
