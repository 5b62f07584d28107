#include "images/class_index.h"
#include "images/layouts/image_index.h"
#include "images/layouts/labelled_files.h"
#include "images/layouts/readers.h"

namespace mantissa::data {
namespace {

class ClassFolders {
 public:
  ClassFolders(const FileTree& tree, const fs::path& folder, Split split)
      : tree_(tree), folder_(folder), split_(split) {}

  ImageListing list(const ValidationOptions& validation) && {
    ClassLayout layout(tree_, folder_, split_);
    add_training_classes(layout.training);
    bool wants_validation = false;
    for (const fs::path& candidate : layout.tests) {
      const Subset subset = subset_of(candidate.filename().native());
      if (listing_.test.paths.empty() && add_known_classes(candidate, listing_.test)) {
        wants_validation = subset == Subset::test && validation.uses_own();
      } else if (wants_validation && subset == Subset::validation &&
                 add_known_classes(candidate, listing_.validation)) {
        wants_validation = false;
      } else {
        layout.others.push_back(candidate);
      }
    }
    for (const fs::path& other : layout.others)
      listing_.notes.push_back(concat("did not use the images in ", other));
    if (!left_out_.empty())
      listing_.notes.push_back("left out what is no image file in a class folder: " +
                               join_some(left_out_, 1, " "));
    return std::move(listing_);
  }

 private:
  /// The images of each class that has any, by its name.
  std::map<std::string, std::vector<std::string>> classes_in(const fs::path& folder) {
    std::map<std::string, std::vector<std::string>> classes;
    for (const auto& [path, is_folder] : tree_.list(folder)) {
      const std::vector<fs::path> files =
          is_folder ? tree_.files_below(path, {folder, folder_}) : std::vector<fs::path>();
      if (files.empty()) left_out_.push_back(is_folder ? path / "" : path);
      const std::string name =
          split_ == Split::by_position ? path.filename().string() : normalized(path.filename());
      for (const fs::path& file : files) (is_image(file, split_) ? classes[name] : left_out_).push_back(file);
    }
    return classes;
  }

  void add_training_classes(const fs::path& folder) {
    for (auto& [name, images] : classes_in(folder)) {
      for (std::string& image : images)
        listing_.train.add(std::move(image), std::ssize(listing_.class_names));
      listing_.class_names.push_back(name);
    }
    if (listing_.class_names.size() < 2)
      throw InputError(folder, " needs images in at least two class folders");
  }

  /// False for unlabelled images, which come loose or in one folder with a name such as unknown.
  bool add_known_classes(const fs::path& folder, LabelledFiles& files) {
    const ClassIndex index(listing_.class_names);
    const size_t left_out = left_out_.size();
    auto classes = classes_in(folder);
    if (classes.empty() || (classes.size() == 1 && !index.find(classes.begin()->first))) {
      left_out_.resize(left_out);
      return false;
    }
    for (auto& [name, images] : classes) {
      const std::optional<int64_t> label = index.find(name);
      if (!label) {
        throw InputError(folder / name, " is a class with no training images; the nearest are: ",
                         join(near_misses(name, listing_.class_names)));
      }
      for (std::string& image : images) files.add(std::move(image), *label);
    }
    return true;
  }

  const FileTree& tree_;
  const fs::path& folder_;
  Split split_;
  ImageListing listing_;
  std::vector<std::string> left_out_;
};

}  // namespace

ImageData read_class_folders(const FileTree& tree, const fs::path& folder, const ImageDataOptions& options) {
  return read_listed_images(tree, ClassFolders(tree, folder, options.split).list(options.validation), folder,
                            options);
}

}  // namespace mantissa::data
