#pragma once

#include "images/decoding.h"

#include "mantissa/data/image_data.h"

namespace mantissa::data {

/// The files of an ImageSet that is decoded as it is needed.
struct ImageFiles {
  /// What decoding a file once has found, so that nothing else needs all the pixels.
  struct File {
    std::string path;
    uint32_t file_checksum, pixel_checksum;
    uint64_t pixel_hash;
    int64_t original = 0;  ///< Its place in `originals`.
  };

  std::shared_ptr<const FileTree> tree;
  int64_t channels;
  Size2d size;
  std::optional<CenterCrop> crop;
  /// In place of a tree: images in memory, at their own size.
  Tensor originals;
  std::vector<File> files;

  int64_t image_bytes() const { return channels * size.area(); }
  /// Decodes the files a few at a time, and adds an entry for each, readable or not.
  std::vector<DecodedFile> scan(std::span<const std::string> paths, Hashing hashing);
  /// The same for `originals`.
  void scan_originals();
  /// Throws an InputError if the file has changed since the scan.
  std::string read(int64_t index) const;

 private:
  int64_t images_at_once() const;
};

/// The bytes of one image of a contiguous u8 [count, channels, height, width].
std::string_view pixels_of(const Tensor& images, int64_t index);
/// Equal for equal images, and long enough to differ for any others.
uint64_t pixel_hash_of(const ImageSet& set, int64_t index);

}  // namespace mantissa::data
