#pragma once

#include <set>

#include "images/layouts/class_layout.h"

namespace mantissa::data {

/// What a name says that its images are for. Those for testing come first, as they are preferred.
enum class Subset : uint8_t { test, validation, training, unknown };
Subset subset_of(std::string_view name);

/// The images below a folder, by each name that a table may give them: any end of the path, with or without
/// the file's ending.
class ImageIndex {
 public:
  ImageIndex(const FileTree& tree, const fs::path& folder);

  size_t size() const { return paths_.size(); }
  const std::string& path(size_t image) const { return paths_[image]; }
  /// That of the first of its folders that has one.
  Subset subset(size_t image) const { return subsets_[image]; }
  /// All that `name` may stand for.
  std::span<const size_t> find(std::string name) const;
  /// Those that it may stand for in a table with this purpose, as train/ and test/ often both number their
  /// images from 0.
  std::vector<size_t> find(const std::string& name, Subset table) const;

 private:
  std::vector<std::string> paths_;
  std::vector<Subset> subsets_;
  std::set<Subset> all_subsets_;
  std::set<std::string> folder_names_;
  std::unordered_map<std::string, std::vector<size_t>> images_by_name_;
};

}  // namespace mantissa::data
