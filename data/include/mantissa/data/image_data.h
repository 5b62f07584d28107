#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "mantissa/core/tensor.h"

// Every reader checks all of its files before it returns. A fault is an InputError that names the file and
// the cause.

namespace mantissa::data {

struct ImageSet {
  Tensor images;  ///< u8, [count, channels, height, width].
  Tensor labels;  ///< i64, [count].

  int64_t size() const { return labels.numel(); }
};

struct ImageData {
  std::string format;  ///< "CIFAR-10" or "IDX".
  std::filesystem::path folder;
  ImageSet train, test;
  int64_t classes = 0;
  std::vector<std::string> class_names;  ///< Empty if the format has none.
};

/// $MANTISSA_DATA, or else ~/.cache/mantissa.
std::filesystem::path default_data_folder();

/// Reads CIFAR-10 or IDX files, whichever `folder` holds. For CIFAR-10 it may also be the parent.
ImageData load_images(const std::filesystem::path& folder);

/// The binary edition: data_batch_1.bin to data_batch_5.bin, and test_batch.bin.
ImageData load_cifar10(const std::filesystem::path& folder);

/// The four files of MNIST and its relatives, named as train-images-idx3-ubyte or train-images.idx3-ubyte,
/// gzipped or not.
ImageData load_idx(const std::filesystem::path& folder);

}  // namespace mantissa::data
