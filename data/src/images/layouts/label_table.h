#pragma once

#include "images/layouts/csv_file.h"
#include "images/layouts/image_index.h"

namespace mantissa::data {

/// A CSV file with a row for each image.
class LabelTable {
 public:
  struct Label {
    std::string name;
    Subset subset;  ///< By the row's split, or else the image's folder.
  };

  /// A file in which no column names images is an InputError.
  LabelTable(const FileTree& tree, fs::path file, const ImageIndex& images);

  /// The file's header, or else "column 1" and so on.
  const std::vector<std::string>& header() const { return header_; }
  /// The column called `name`. If that is empty, the only other column, or the only one with a heading such
  /// as "label".
  std::optional<size_t> label_column(const std::string& name) const;
  bool is_empty(size_t column) const;
  /// By image index. A row without a valid image or class is added to `faults`.
  std::map<size_t, Label> labels(size_t column, std::vector<std::string>& faults) const;

 private:
  std::optional<size_t> find_image_column() const;

  fs::path path_;
  const ImageIndex& images_;
  std::vector<std::string> header_;
  std::vector<CsvRow> rows_;
  size_t image_column_ = 0;
  std::optional<size_t> split_column_;
};

}  // namespace mantissa::data
