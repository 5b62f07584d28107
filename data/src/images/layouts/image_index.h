#pragma once

#include <set>

#include "images/layouts/class_layout.h"

namespace mantissa::data {

/// The part of a data set that a name indicates. They are in order of preference for testing.
enum class Subset : uint8_t { test, validation, training, unknown };
Subset subset_of(std::string_view name);

/// The images below a folder, by each name that a table may give them: any suffix of the path, with or
/// without the extension.
class ImageIndex {
 public:
  ImageIndex(const FileTree& tree, const fs::path& folder);

  size_t size() const { return paths_.size(); }
  const std::string& path(size_t image) const { return paths_[image]; }
  /// The subset named by the first of its folders that names one.
  Subset subset(size_t image) const { return subsets_[image]; }
  /// All the images that `name` may refer to.
  std::span<const size_t> find(std::string name) const;
  /// The same for a table of this subset, as train/ and test/ often both number their images from 0.
  std::vector<size_t> find(const std::string& name, Subset table) const;

 private:
  std::vector<std::string> paths_;
  std::vector<Subset> subsets_;
  std::set<Subset> all_subsets_;
  std::set<std::string> folder_names_;
  std::unordered_map<std::string, std::vector<size_t>> images_by_name_;
};

}  // namespace mantissa::data
