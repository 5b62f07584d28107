#include "images/layouts/label_table.h"

#include "unicode.h"

namespace mantissa::data {
namespace {

constexpr std::array<std::string_view, 8> label_words{"label",    "labels", "class",   "classes",
                                                      "category", "target", "species", "breed"};
constexpr std::array<std::string_view, 7> file_words{"image", "img",      "file", "filename",
                                                     "path",  "filepath", "photo"};
constexpr std::array<std::string_view, 5> split_headings{"split", "set", "subset", "usage", "partition"};

/// True for class and ClassId, but not for target_width.
bool is_label_heading(std::string heading) {
  std::erase_if(heading, [](unsigned char letter) { return std::isalpha(letter) == 0; });
  return std::ranges::any_of(label_words, [name = lower_case(heading)](std::string_view word) {
    return name.ends_with(word) || name == concat(word, "id") || name == concat(word, "name");
  });
}

/// Empty for what pandas and R write in place of a missing value. pandas also writes whole numbers
/// beside one as 1.0.
std::string as_label(const std::string& cell) {
  if (std::ranges::count(std::array{"NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null"}, cell) > 0) return "";
  const size_t point = cell.find_first_not_of("0123456789");
  return point != std::string::npos && point > 0 && cell.substr(point) == ".0" ? cell.substr(0, point)
                                                                               : normalized(cell);
}

/// The headings that pandas gives its index column.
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

/// Numeric labels may match image names too, so this counts distinct images, and counts full file names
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

LabelTable::LabelTable(const FileTree& tree, fs::path file, const ImageIndex& images)
    : path_(std::move(file)), images_(images) {
  const std::vector<std::string> lines = lines_of(tree.open(path_), /*allows_lone_returns=*/true);
  // A spreadsheet's delimiter depends on its locale.
  for (const char delimiter : {',', ';', '\t'}) {
    rows_ = parse_csv(lines, delimiter);
    header_ = take_header(rows_, images);
    const std::optional<size_t> found = header_.size() > 1 ? find_image_column() : std::nullopt;
    if (!found) continue;
    image_column_ = *found;
    for (size_t column = 0; column < header_.size(); ++column) {
      const bool has_subsets = std::ranges::any_of(
          rows_, [&](const CsvRow& row) { return lower_case(row.cell(column)).starts_with("train"); });
      if (has_subsets && std::ranges::count(split_headings, lower_case(header_[column])) > 0)
        split_column_ = column;
    }
    return;
  }
  throw InputError(path_,
                   " has no column that names the images beside it, with another for their labels; separate "
                   "the columns with commas, semicolons or tabs");
}

/// Row numbers may match image names too, so an index column is skipped.
std::optional<size_t> LabelTable::find_image_column() const {
  std::vector<size_t> scores(header_.size());
  for (size_t column = 0; column < header_.size(); ++column) {
    if (!is_row_number(header_[column]))
      scores[column] = images_named(rows_, column, images_) * (has_word(header_[column], file_words) ? 2 : 1);
  }
  const auto best = static_cast<size_t>(std::ranges::max_element(scores) - scores.begin());
  if (scores[best] == 0) return {};
  for (size_t other = 0; other < scores.size(); ++other) {
    const auto names_another = [&](const CsvRow& row) {
      const std::span<const size_t> own = images_.find(row.cell(best)), its = images_.find(row.cell(other));
      return !own.empty() && !its.empty() && std::ranges::count(own, its[0]) == 0 &&
             std::ranges::count(its, own[0]) == 0;
    };
    if (10 * scores[other] > 9 * scores[best] && std::ranges::any_of(rows_, names_another))
      throw InputError(path_, " may name the images in ", in_quotes(header_[best]), " or in ",
                       in_quotes(header_[other]), "; call the right one image");
  }
  return best;
}

std::optional<size_t> LabelTable::label_column(const std::string& name) const {
  std::vector<size_t> found;
  for (size_t column = 0; column < header_.size(); ++column) {
    const bool fits = name.empty() ? !is_row_number(header_[column]) && column != split_column_
                                   : case_folded(header_[column]) == case_folded(name);
    if (fits && column != image_column_) found.push_back(column);
  }
  if (found.size() > 1 && name.empty())
    std::erase_if(found, [&](size_t column) { return !is_label_heading(header_[column]); });
  return found.size() == 1 ? std::optional(found[0]) : std::nullopt;
}

bool LabelTable::is_empty(size_t column) const {
  return std::ranges::all_of(rows_, [&](const CsvRow& row) { return as_label(row.cell(column)).empty(); });
}

std::map<size_t, LabelTable::Label> LabelTable::labels(size_t column,
                                                       std::vector<std::string>& faults) const {
  const Subset own_subset = subset_of(path_.stem().native());
  std::map<size_t, Label> labels;
  for (const CsvRow& row : rows_) {
    const std::string name = row.cell(image_column_), label = as_label(row.cell(column));
    const std::string place = concat("line ", row.line, " of ", path_, " ");
    if ((name + label).find_first_of("\r\n") != std::string::npos)
      throw InputError(place, "ends a cell of several lines, as if a quote were not closed, in the row of ",
                       in_quotes(name));
    const Subset stated = split_column_ ? subset_of(row.cell(*split_column_)) : Subset::unknown;
    const std::vector<size_t> found = images_.find(name, stated != Subset::unknown ? stated : own_subset);
    if (found.empty()) {
      faults.push_back(concat(place, "names ", in_quotes(name), ", but there is no such image"));
    } else if (found.size() > 1) {
      faults.push_back(concat(place, "may mean ", images_.path(found[0]), " or ", images_.path(found[1])));
    } else if (label.empty() || row.cells.size() > header_.size()) {
      faults.push_back(place + (label.empty() ? "has no label" : "has more cells than the first row"));
    } else if (const Label entry{label, stated != Subset::unknown ? stated : images_.subset(found[0])};
               labels.try_emplace(found[0], entry).first->second.name != label) {
      throw InputError(path_, " gives ", in_quotes(name), " a second label in line ", row.line,
                       ", but an image can have only one class");
    }
  }
  return labels;
}

}  // namespace mantissa::data
