#include "label_table.h"

#include <set>

#include "unicode.h"

namespace mantissa::data {
namespace {

constexpr std::array<std::string_view, 8> label_words{"label",    "labels", "class",   "classes",
                                                      "category", "target", "species", "breed"};

/// As pandas writes and reads the numbers of its rows.
bool is_row_number(const std::string& heading) {
  return heading.empty() || heading == "index" || heading.starts_with("Unnamed:");
}

/// Drops any titles from the rows, and the header if there is one.
std::vector<std::string> take_header(std::vector<CsvRow>& rows, const ImageIndex& images) {
  const auto names_image = [&](const CsvRow& row) {
    return std::ranges::any_of(
        row.cells, [&](const std::string& cell) { return is_image(cell) || !images.find(cell).empty(); });
  };
  auto first =
      std::ranges::find_if(rows, [&](const CsvRow& row) { return row.cells.size() > 1 || names_image(row); });
  if (first == rows.end()) return {};
  const bool has_header = !names_image(*first);
  std::vector<std::string> header = first->cells;
  for (size_t column = 0; !has_header && column < header.size(); ++column)
    header[column] = concat("column ", column + 1);
  rows.erase(rows.begin(), has_header ? first + 1 : first);
  return header;
}

/// Numbered labels may be the names of images too, so this counts different images, and whole file names
/// twice.
size_t images_named(const std::vector<CsvRow>& rows, size_t column, const ImageIndex& images) {
  std::set<size_t> named, named_in_full;
  for (const CsvRow& row : rows) {
    const std::span<const size_t> found = images.find(row.cell(column));
    if (found.empty()) continue;
    named.insert(found[0]);
    if (is_image(row.cell(column))) named_in_full.insert(found[0]);
  }
  return named.size() + named_in_full.size();
}

}  // namespace

ImageIndex::ImageIndex(const FileTree& tree, const fs::path& folder) {
  for (const fs::path& file : tree.files_below(folder)) {
    if (!is_image(file)) continue;
    const std::string inside = normalized(concat("/", file.lexically_relative(folder)));
    for (size_t slash = 0; slash != std::string::npos; slash = inside.find('/', slash + 1)) {
      for (const size_t end : {inside.size(), inside.rfind('.')})
        images_by_name_[inside.substr(slash + 1, end - slash - 1)].push_back(paths_.size());
    }
    paths_.push_back(file);
  }
}

std::span<const size_t> ImageIndex::find(std::string name) const {
  std::ranges::replace(name, '\\', '/');
  // A table often has the paths of the machine that it was made on.
  for (name = normalized(name); !images_by_name_.contains(name); name.erase(0, name.find('/') + 1)) {
    if (name.find('/') == std::string::npos) return {};
  }
  return images_by_name_.at(name);
}

LabelTable::LabelTable(const FileTree& tree, fs::path file, const ImageIndex& images)
    : path(std::move(file)) {
  const std::vector<std::string> lines = lines_of(tree.open(path), /*allows_lone_returns=*/true);
  // Spreadsheets choose among these by their language.
  for (const char delimiter : {',', ';', '\t'}) {
    rows = parse_csv(lines, delimiter);
    header = take_header(rows, images);
    size_t most = 0;
    for (size_t column = 0; column < header.size(); ++column) {
      const size_t named = is_row_number(header[column]) ? 0 : images_named(rows, column, images);
      if (named > most) image_column = column;
      most = std::max(most, named);
    }
    if (most > 0 && header.size() > 1) return;
  }
  throw InputError(path,
                   " has no column that names the images beside it, with another for their labels; separate "
                   "the columns with commas, semicolons or tabs");
}

std::optional<size_t> LabelTable::label_column(const std::string& name) const {
  std::vector<size_t> found;
  for (size_t column = 0; column < header.size(); ++column) {
    const bool fits =
        name.empty() ? !is_row_number(header[column]) : case_folded(header[column]) == case_folded(name);
    if (fits && column != image_column) found.push_back(column);
  }
  if (found.size() > 1 && name.empty())
    std::erase_if(found, [&](size_t column) { return !has_word(header[column], label_words); });
  return found.size() == 1 ? std::optional(found[0]) : std::nullopt;
}

}  // namespace mantissa::data
