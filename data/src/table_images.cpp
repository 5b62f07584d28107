#include <set>

#include "class_index.h"
#include "image_formats.h"
#include "label_table.h"
#include "labelled_files.h"

#include "mantissa/core/messages.h"

// Images whose classes are in a CSV file, as Kaggle gives them.

namespace mantissa::data {
namespace {

constexpr std::array<std::string_view, 2> answer_form_words{"submission", "submit"};
constexpr std::array<std::string_view, 2> table_words{"labels", "label"};

/// Those of the training images, or those of the test images.
std::vector<fs::path> tables_in(const FileTree& tree, const fs::path& folder, bool for_testing) {
  std::vector<fs::path> tables;
  for (const auto& [path, is_folder] : tree.list(folder)) {
    const std::string name = path.stem();
    const bool is_for_testing = has_word(name, test_words) && !has_word(name, train_words);
    if (!is_folder && lower_case(path.extension()) == ".csv" && !has_word(name, answer_form_words) &&
        is_for_testing == for_testing)
      tables.push_back(path);
  }
  return tables;
}

fs::path training_table_in(const FileTree& tree, const fs::path& folder) {
  std::vector<fs::path> tables = tables_in(tree, folder, /*for_testing=*/false);
  for (const Words words : {Words(train_words), Words(table_words)}) {
    const auto lacks_word = [&](const fs::path& table) { return !has_word(table.stem().native(), words); };
    if (!std::ranges::all_of(tables, lacks_word)) std::erase_if(tables, lacks_word);
  }
  if (tables.size() > 1)
    throw InputError(folder, " has both ", tables[0].filename(), " and ", tables[1].filename(),
                     "; name the one with the training labels with ", OptionName::data_path);
  return tables.at(0);
}

/// Whether the table gives several labels to the images of one folder, as where they are stored in parts.
bool contradicts_folders(const FileTree& tree, const fs::path& folder) try {
  const ImageIndex images(tree, folder);
  const LabelTable table(tree, training_table_in(tree, folder), images);
  const std::optional<size_t> column = table.label_column("");
  if (!column || 2 * table.rows.size() < images.size()) return false;
  std::map<fs::path, std::string> labels;
  return std::ranges::any_of(table.rows, [&](const CsvRow& row) {
    const std::span<const size_t> found = images.find(row.cell(table.image_column));
    return found.size() == 1 &&
           labels.try_emplace(fs::path(images.path(found[0])).parent_path(), row.cell(*column))
                   .first->second != row.cell(*column);
  });
} catch (const InputError&) {
  return false;
}

/// Whole numbers by their value, and before other names.
struct ClassOrder {
  static size_t rank(const std::string& name) {
    return name.find_first_not_of("0123456789") == std::string::npos ? name.size() : std::string::npos;
  }
  bool operator()(const std::string& a, const std::string& b) const {
    return rank(a) != rank(b) ? rank(a) < rank(b) : a < b;
  }
};

/// Labels are typed, unlike folders' names. A letter or two may well be a class in each case.
void refuse_two_spellings(const fs::path& table, const std::vector<std::string>& names) {
  std::map<std::string, std::string> spellings;
  for (const std::string& name : names) {
    std::string plain = case_folded(normalized(name, {.compatible = true}));
    plain.erase(plain.find_last_not_of(".,; ") + 1);
    if (const auto [first, is_new] = spellings.try_emplace(plain, name); !is_new && plain.size() > 2)
      throw InputError(table, " has both ", in_quotes(first->second), " and ", in_quotes(name),
                       "; if they are one class, spell them alike, and otherwise rename one");
  }
}

class TableImages {
 public:
  TableImages(const FileTree& tree, fs::path table)
      : tree_(tree), file_(std::move(table)), folder_(file_.parent_path()) {}

  ImageListing list(const std::string& column_name) && {
    const LabelTable table(tree_, file_, images_);
    const std::optional<size_t> column = table.label_column(column_name);
    if (!column)
      throw InputError("cannot tell which column of ", file_, " has the labels; name one with ",
                       OptionName::label_column, ", out of: ", join_some(table.header, 20));
    add_training_rows(table, *column);
    for (const fs::path& file : tables_in(tree_, folder_, /*for_testing=*/true)) {
      if (file != file_ && (!listing_.test.paths.empty() || !add_test_rows(file, table.header[*column])))
        listing_.notes.push_back(concat("did not use ", file));
    }
    if (const size_t unused = images_.size() - std::min(images_.size(), listing_.train.paths.size() +
                                                                            listing_.test.paths.size());
        unused > 0)
      listing_.notes.push_back(concat("did not use ", unused, " images that have no label"));
    return std::move(listing_);
  }

 private:
  /// The name of each image's class. Of several images of one name, it takes that in a folder with one of
  /// `words`.
  std::map<size_t, std::string> labels_in(const LabelTable& table, size_t column, Words words) {
    std::map<size_t, std::string> labels;
    for (const CsvRow& row : table.rows) {
      const std::string name = row.cell(table.image_column), label = normalized(row.cell(column));
      const auto fault = [&](const auto&... cause) {
        listing_.faults.push_back(concat("line ", row.line, " of ", table.path, " ", cause...));
      };
      const std::span<const size_t> named = images_.find(name);
      std::vector<size_t> found(named.begin(), named.end());
      if (found.size() > 1)
        std::erase_if(found, [&](size_t image) {
          return !has_word(fs::path(images_.path(image)).lexically_relative(folder_).native(), words);
        });
      if (named.empty()) {
        fault("names ", in_quotes(name), ", but there is no such image");
      } else if (found.size() != 1) {
        fault("may mean ", images_.path(named[0]), " or ", images_.path(named[1]));
      } else if (label.empty() || row.cells.size() > table.header.size()) {
        fault(label.empty() ? "has no label" : "has more cells than the first row");
      } else if (labels.try_emplace(found[0], label).first->second != label) {
        throw InputError(table.path, " gives ", in_quotes(name), " a second label in line ", row.line,
                         ", but an image can have only one class");
      }
    }
    return labels;
  }

  void add_training_rows(const LabelTable& table, size_t column) {
    const std::map<size_t, std::string> labels = labels_in(table, column, train_words);
    std::set<std::string, ClassOrder> names;
    for (const auto& [image, name] : labels) names.insert(name);
    listing_.class_names.assign(names.begin(), names.end());
    if (names.size() < 2 || names.size() == labels.size())
      throw InputError("the column ", in_quotes(table.header[column]), " of ", file_, " has ", names.size(),
                       " classes for ", labels.size(),
                       " images; it needs at least two, and several images of one",
                       listing_.faults.empty() ? "" : "; " + listing_.faults[0]);
    refuse_two_spellings(file_, listing_.class_names);
    const ClassIndex classes(listing_.class_names);
    for (const auto& [image, name] : labels)
      listing_.train.add(images_.path(image), classes.find(name).value_or(0));
  }

  /// False for a table without labels, such as the list of images that a competition asks about.
  bool add_test_rows(const fs::path& file, const std::string& column_name) {
    std::optional<LabelTable> table;
    try {
      table.emplace(tree_, file, images_);
    } catch (const InputError&) {
      return false;
    }
    const std::optional<size_t> column = table->label_column(column_name);
    if (!column ||
        std::ranges::all_of(table->rows, [&](const CsvRow& row) { return row.cell(*column).empty(); }))
      return false;
    const ClassIndex classes(listing_.class_names);
    for (const auto& [image, name] : labels_in(*table, *column, test_words)) {
      const std::optional<int64_t> label = classes.find(name);
      if (!label)
        throw InputError(file, " has the class ", in_quotes(name), ", which has no training images");
      listing_.test.add(images_.path(image), *label);
    }
    return true;
  }

  const FileTree& tree_;
  fs::path file_, folder_;
  ImageIndex images_{tree_, folder_};
  ImageListing listing_;
};

}  // namespace

bool holds_label_table(const FileTree& tree, const fs::path& folder) {
  const std::vector<fs::path> tables = tables_in(tree, folder, /*for_testing=*/false);
  const bool may_have_labels = std::ranges::any_of(tables, [](const fs::path& table) {
    return has_word(table.stem().native(), train_words) || has_word(table.stem().native(), table_words);
  });
  return !tables.empty() &&
         (has_unsorted_images(tree, folder) || (may_have_labels && contradicts_folders(tree, folder)));
}

ImageData read_label_table(const FileTree& tree, const fs::path& path, const ImageDataOptions& options) {
  const fs::path table = tree.is_folder(path) ? training_table_in(tree, path) : path;
  return read_listed_images(tree, TableImages(tree, table).list(options.label_column), table, options);
}

}  // namespace mantissa::data
