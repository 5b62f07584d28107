#include <set>

#include "images/class_index.h"
#include "images/layouts/label_table.h"
#include "images/layouts/labelled_files.h"
#include "images/layouts/readers.h"

#include "mantissa/core/messages.h"

// Images whose classes are in a CSV file, as Kaggle gives them.

namespace mantissa::data {
namespace {

constexpr std::array<std::string_view, 2> answer_form_words{"submission", "submit"};
constexpr std::array<std::string_view, 2> table_words{"labels", "label"};

/// The tables for the training images, or those for the test images.
std::vector<fs::path> tables_in(const FileTree& tree, const fs::path& folder, bool for_testing) {
  std::vector<fs::path> tables;
  for (const auto& [path, is_folder] : tree.list(folder)) {
    const std::string name = path.stem();
    const bool is_for_testing = subset_of(name) < Subset::training;
    if (!is_folder && lower_case(path.extension()) == ".csv" && !has_word(name, answer_form_words) &&
        is_for_testing == for_testing)
      tables.push_back(path);
  }
  std::ranges::stable_sort(tables, {},
                           [](const fs::path& table) { return subset_of(table.stem().native()); });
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
  std::vector<std::string> faults;
  if (!column) return false;
  const auto labels = table.labels(*column, faults);
  std::map<fs::path, std::string> labels_of_folders;
  return 2 * labels.size() >= images.size() && std::ranges::any_of(labels, [&](const auto& entry) {
           const auto& [image, label] = entry;
           return labels_of_folders.try_emplace(fs::path(images.path(image)).parent_path(), label.name)
                      .first->second != label.name;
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

/// Typed labels may be spelt inconsistently. Those of one or two letters are exempt, as "a" and "A" may be
/// two classes.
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

  ImageListing list(const std::string& column_name, const ValidationOptions& validation) && {
    const LabelTable table(tree_, file_, images_);
    const std::optional<size_t> column = table.label_column(column_name);
    if (!column)
      throw InputError("cannot tell which column of ", file_, " has the labels; name one with ",
                       OptionName::label_column, ", out of: ", join_some(table.header(), 20));
    const std::string& heading = table.header()[*column];
    if (table.header().size() > 2)
      listing_.notes.push_back(concat("took the labels from the column ", in_quotes(heading)));
    Labels training = table.labels(*column, listing_.faults);
    const std::map<Subset, Labels> other_rows = take_other_rows(training);
    add_training_images(training, heading);
    for (const auto& [subset, rows] : other_rows) {
      if (LabelledFiles* set = set_for(subset, validation)) add_known_classes(rows, subset, *set);
    }
    for (const fs::path& file : tables_in(tree_, folder_, /*for_testing=*/true)) {
      if (file == file_) continue;
      const Subset subset = subset_of(file.stem().native());
      LabelledFiles* set = set_for(subset, validation);
      if (set != nullptr) add_known_classes(labels_for_testing(file, heading), subset, *set);
      if (set == nullptr || set->paths.empty()) listing_.notes.push_back(concat("did not use ", file));
    }
    const size_t used = training.size() + listing_.validation.paths.size() + listing_.test.paths.size();
    if (used < images_.size())
      listing_.notes.push_back(concat("did not use ", images_.size() - used, " of the images in ", folder_));
    return std::move(listing_);
  }

 private:
  using Labels = std::map<size_t, LabelTable::Label>;

  /// If the table has training rows, it leaves only those in `all`, and gives the test and validation rows.
  static std::map<Subset, Labels> take_other_rows(Labels& all) {
    std::map<Subset, Labels> by_subset;
    for (const auto& entry : all) by_subset[std::min(entry.second.subset, Subset::training)].insert(entry);
    if (!by_subset.contains(Subset::training)) return {};
    all = std::move(by_subset.extract(Subset::training).mapped());
    return by_subset;
  }

  /// The first images are for testing, whatever they are marked as. Null if there is no use for more.
  LabelledFiles* set_for(Subset subset, const ValidationOptions& validation) {
    if (listing_.test.paths.empty()) return &listing_.test;
    const bool validates = subset == Subset::validation && has_marked_test_set_ && validation.uses_own();
    return validates && listing_.validation.paths.empty() ? &listing_.validation : nullptr;
  }

  void add_known_classes(const Labels& labels, Subset subset, LabelledFiles& set) {
    const ClassIndex classes(listing_.class_names);
    for (const auto& [image, label] : labels) {
      const std::optional<int64_t> known = classes.find(label.name);
      if (!known)
        throw InputError(images_.path(image), " has the class ", in_quotes(label.name),
                         ", which has no training images");
      set.add(images_.path(image), *known);
      has_marked_test_set_ |= subset == Subset::test;
    }
  }

  void add_training_images(const Labels& labels, const std::string& heading) {
    std::set<std::string, ClassOrder> names;
    for (const auto& [image, label] : labels) names.insert(label.name);
    listing_.class_names.assign(names.begin(), names.end());
    if (names.size() < 2 || names.size() == labels.size())
      throw InputError("the column ", in_quotes(heading), " of ", file_, " has ", names.size(),
                       " classes for ", labels.size(),
                       " images; it needs at least two, and several images of one",
                       listing_.faults.empty() ? "" : "; " + listing_.faults[0]);
    refuse_two_spellings(file_, listing_.class_names);
    const ClassIndex classes(listing_.class_names);
    for (const auto& [image, label] : labels)
      listing_.train.add(images_.path(image), classes.find(label.name).value_or(0));
  }

  /// None for a table without labels, such as the list of images that a competition asks about.
  Labels labels_for_testing(const fs::path& file, const std::string& heading) {
    std::optional<LabelTable> table;
    try {
      table.emplace(tree_, file, images_);
    } catch (const InputError&) {
      return {};
    }
    const std::optional<size_t> column = table->label_column(heading);
    return column && !table->is_empty(*column) ? table->labels(*column, listing_.faults) : Labels();
  }

  const FileTree& tree_;
  fs::path file_, folder_;
  ImageIndex images_{tree_, folder_};
  ImageListing listing_;
  bool has_marked_test_set_ = false;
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
  // The first release read no tables.
  if (options.split == Split::by_position) return read_class_folders(tree, path, options);
  const fs::path table = tree.is_folder(path) ? training_table_in(tree, path) : path;
  return read_listed_images(tree, TableImages(tree, table).list(options.label_column, options.validation),
                            table, options);
}

}  // namespace mantissa::data
