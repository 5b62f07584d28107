#pragma once

#include <span>

#include "file_tree.h"

#include "mantissa/data/image_data.h"

// For each layout of an image data set: whether a folder holds any of it, and its reader.

namespace mantissa::data {

bool holds_cifar10(const FileTree& tree, const fs::path& folder);
bool holds_cifar100(const FileTree& tree, const fs::path& folder);
bool holds_idx(const FileTree& tree, const fs::path& folder);
bool holds_class_folders(const FileTree& tree, const fs::path& folder);

ImageData read_cifar10(const FileTree& tree, const fs::path& folder, const ImageDataOptions& options);
ImageData read_cifar100(const FileTree& tree, const fs::path& folder, const ImageDataOptions& options);
ImageData read_idx(const FileTree& tree, const fs::path& folder, const ImageDataOptions& options);
ImageData read_class_folders(const FileTree& tree, const fs::path& folder, const ImageDataOptions& options);

/// Uninitialised u8 images. More than the machine's memory is an InputError that names `source`.
Tensor allocate_images(const Shape& shape, const fs::path& source);

// Of an image file's contents. The path is for messages.

Size2d image_size(const fs::path& path, std::string_view contents);
/// Writes [channels, height, width], and gives the size that the image had.
Size2d decode_image(const fs::path& path, std::string_view contents, int64_t channels, Size2d size,
                    uint8_t* planes);

/// Writes `planes`, of the size `to`, by averaging over areas of `pixels`, whose channels are interleaved.
void resize_image(const uint8_t* pixels, Size2d from, int64_t channels, uint8_t* planes, Size2d to);

}  // namespace mantissa::data
