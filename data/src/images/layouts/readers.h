#pragma once

#include "images/decoding.h"

#include "mantissa/data/image_data.h"

// For each layout of an image data set: whether a folder holds any of it, and its reader. Where a folder may
// hold several sets of one layout, the reader also takes one of a set's files.

namespace mantissa::data {

bool holds_cifar10(const FileTree& tree, const fs::path& folder);
bool holds_cifar100(const FileTree& tree, const fs::path& folder);
bool holds_idx(const FileTree& tree, const fs::path& folder);
bool holds_label_table(const FileTree& tree, const fs::path& folder);
bool holds_class_folders(const FileTree& tree, const fs::path& folder);

ImageData read_cifar10(const FileTree& tree, const fs::path& folder, const ImageDataOptions& options);
ImageData read_cifar100(const FileTree& tree, const fs::path& folder, const ImageDataOptions& options);
ImageData read_idx(const FileTree& tree, const fs::path& path, const ImageDataOptions& options);
ImageData read_label_table(const FileTree& tree, const fs::path& path, const ImageDataOptions& options);
ImageData read_class_folders(const FileTree& tree, const fs::path& folder, const ImageDataOptions& options);

}  // namespace mantissa::data
