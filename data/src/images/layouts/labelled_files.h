#pragma once

#include "sources/file_tree.h"

#include "mantissa/data/image_data.h"

namespace mantissa::data {

struct LabelledFiles {
  std::vector<std::string> paths;
  std::vector<int64_t> labels;

  void add(std::string path, int64_t label) {
    paths.push_back(std::move(path));
    labels.push_back(label);
  }
};

/// A data set of image files, as its folders or its table list it.
struct ImageListing {
  LabelledFiles train, validation, test;
  std::vector<std::string> class_names;
  std::vector<std::string> notes;
  std::vector<std::string> faults;  ///< A message for each entry without a valid file or class.
};

/// Decodes the files, and holds some out if there are none to test on. `source` is for messages.
ImageData read_listed_images(const FileTree& tree, ImageListing listing, const fs::path& source,
                             const ImageDataOptions& options);

}  // namespace mantissa::data
