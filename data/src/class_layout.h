#pragma once

#include "file_tree.h"

namespace mantissa::data {

bool is_image(const FileTree::Entry& entry);

/// Which folders of a set of images hold its class folders.
struct ClassLayout {
  /// A layout that could be read in two ways is an InputError.
  ClassLayout(const FileTree& tree, const fs::path& folder);

  fs::path training;
  std::vector<fs::path> tests;   ///< The likeliest first.
  std::vector<fs::path> others;  ///< The folders beside those.
};

}  // namespace mantissa::data
