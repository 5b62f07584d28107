#pragma once

#include "class_layout.h"
#include "csv_file.h"

namespace mantissa::data {

/// The images below a folder, by each name that a table may give them: any end of the path, with or without
/// the file's ending.
class ImageIndex {
 public:
  ImageIndex(const FileTree& tree, const fs::path& folder);

  size_t size() const { return paths_.size(); }
  const std::string& path(size_t image) const { return paths_[image]; }
  /// Those that `name` may stand for.
  std::span<const size_t> find(std::string name) const;

 private:
  std::vector<std::string> paths_;
  std::unordered_map<std::string, std::vector<size_t>> images_by_name_;
};

/// A CSV file with a row for each image.
struct LabelTable {
  /// A file in which no column names images is an InputError.
  LabelTable(const FileTree& tree, fs::path file, const ImageIndex& images);

  /// The one with that name; or without a name the only other one, or the only one with a name such as label.
  std::optional<size_t> label_column(const std::string& name) const;

  fs::path path;
  std::vector<std::string> header;  ///< Its own, or else "column 1" and so on.
  std::vector<CsvRow> rows;
  size_t image_column = 0;
};

}  // namespace mantissa::data
