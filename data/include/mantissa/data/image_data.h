#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "mantissa/core/tensor.h"
#include "mantissa/data/checksum.h"
#include "mantissa/data/image_transform.h"
#include "mantissa/data/split.h"
#include "mantissa/ops/window.h"

// Every reader checks all of its files before it returns. A fault is an InputError that names the file and
// the cause.

namespace mantissa::data {

struct ImageFiles;

struct ImageSet {
  Tensor images;  ///< u8, [count, channels, height, width]. Undefined if the set has `files` instead.
  Tensor labels;  ///< i64, [count].
  /// For a set that an ImageLoader decodes as it is needed.
  std::shared_ptr<const ImageFiles> files = {};

  int64_t size() const { return labels.numel(); }
  /// That of all the images, whether or not they are in memory.
  Shape shape() const;
  /// Of the pixels and the labels, in either case too.
  Checksum checksum() const;
};

struct ImageData {
  std::string format;            ///< "CIFAR-10", "CIFAR-100", "IDX", "class folders" or "a table of labels".
  std::filesystem::path folder;  ///< Or the file that named the set.
  ImageSet train, test;
  int64_t classes = 0;
  std::vector<std::string> class_names;  ///< Empty if the format has none.
  std::vector<std::string> notes;        ///< What was resized, held out or left out, for the user to read.
  bool is_held_out = false;              ///< Whether the test images were taken from the training ones.
  /// False if the pixels depend on the decoder or the resizer, and so may differ in another release.
  bool has_exact_pixels = true;
  std::optional<ImageSet> validation = {};
};

struct ImageDataOptions {
  /// The format to take from a folder that holds several data sets.
  std::string preferred_format = "CIFAR-10";
  /// Takes a set of another format only if the path is that set's own folder.
  bool only_preferred = false;
  /// Resizes the images of any format.
  std::optional<Size2d> size;
  /// Without `size`, the size for image files, and with a `crop` for any format. By default the median size,
  /// shrunk to at most 128 pixels a side.
  std::optional<Size2d> file_size;
  /// For image files: 3, or 1 for grey.
  int64_t file_channels = 3;
  /// An earlier run's classes. Data with the same classes, in any order, letter case or Unicode normal form,
  /// takes these names and their order.
  std::vector<std::string> class_names;
  /// The heading of a table's label column, if it cannot be inferred.
  std::string label_column;
  /// Leaves out, with a note, the image files that cannot be read. Otherwise one InputError names them all.
  bool skip_bad_images = false;
  Split split = Split::by_content;
  ValidationOptions validation = {};
  /// Image files, or resized images, whose pixels would take more memory than this are checked, but not kept.
  /// An ImageLoader then decodes them as it needs them, and gives the same batches.
  std::optional<int64_t> max_decoded_bytes = {};
  /// How images are brought to their size. Without it, the whole image is resized by area averaging.
  std::optional<CenterCrop> crop = {};
};

/// $MANTISSA_DATA, or else ~/.cache/mantissa.
std::filesystem::path default_data_folder();

/// `path` is a data set's folder, a folder above it, or an archive of either. The set is one of:
/// - CIFAR-10 or CIFAR-100, in the binary edition;
/// - the four IDX files of MNIST and its relatives, EMNIST included, gzipped or not;
/// - a folder of image files for each class, perhaps under train/, val/ and test/;
/// - image files with a CSV file of their labels.
/// Of image files without a test set, about a tenth are held out.
ImageData load_images(const std::filesystem::path& path, const ImageDataOptions& options = {});

}  // namespace mantissa::data
