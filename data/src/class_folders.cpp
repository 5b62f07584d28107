#include <future>
#include <set>

#include "class_layout.h"
#include "image_formats.h"

#include "mantissa/core/messages.h"
#include "mantissa/data/limits.h"
#include "mantissa/ops/runtime.h"

namespace mantissa::data {
namespace {

constexpr int64_t largest_default_side = 128;
constexpr int64_t held_out_period = 10;

/// Calls `work` with each index below `count`, on all threads. Of several faults, it throws the first.
void for_each_index(int64_t count, const std::function<void(int64_t)>& work) {
  std::vector<std::future<void>> parts;
  for (int64_t part = 0, threads = num_threads(); part < threads; ++part) {
    parts.push_back(std::async(std::launch::async, [&, part, threads] {
      for (int64_t index = count * part / threads; index < count * (part + 1) / threads; ++index) work(index);
    }));
  }
  for (std::future<void>& part : parts) part.get();
}

struct LabelledFile {
  std::string path;
  int64_t label;
};

class ClassFolders {
 public:
  ClassFolders(const FileTree& tree, const fs::path& folder) : tree_(tree), folder_(folder) {
    ClassLayout layout(tree, folder);
    add_training_classes(layout.training);
    for (const fs::path& candidate : layout.tests) {
      if (!test_.empty() || !add_test_classes(candidate)) layout.others.push_back(candidate);
    }
    for (const fs::path& other : layout.others)
      data_.notes.push_back(concat("did not use the images in ", other));
    if (test_.empty()) hold_out();
    if (!left_out_.empty()) {
      data_.notes.push_back(
          concat("left out what is no PNG, JPEG or BMP file in a class folder: ", left_out_[0],
                 left_out_.size() > 1 ? concat(" and ", left_out_.size() - 1, " more") : ""));
    }
  }

  ImageData read(const ImageDataOptions& options) && {
    const Size2d size =
        options.size ? *options.size : (options.file_size ? *options.file_size : usual_size());
    data_.train = decode_all(train_, options.file_channels, size);
    data_.test = decode_all(test_, options.file_channels, size);
    data_.classes = std::ssize(data_.class_names);
    if (resized_ > 0)
      data_.notes.push_back(concat("resized ", resized_.load(), " images to ", size, "; ",
                                   OptionName::image_size, " sets another size"));
    return std::move(data_);
  }

 private:
  /// At any depth. `visited` ends the cycles that links can make.
  void gather(const fs::path& folder, std::set<fs::path>& visited, std::vector<std::string>& images) {
    if (!tree_.is_archive() && !visited.insert(fs::canonical(folder)).second) return;
    const size_t before = images.size() + left_out_.size();
    for (const FileTree::Entry& entry : tree_.list(folder)) {
      if (entry.is_folder) {
        gather(entry.path, visited, images);
      } else {
        (is_image(entry) ? images : left_out_).push_back(entry.path);
      }
    }
    if (images.size() + left_out_.size() == before) left_out_.push_back(folder / "");
  }

  /// The images of each class that has any, by its name.
  std::map<std::string, std::vector<std::string>> classes_in(const fs::path& folder) {
    std::map<std::string, std::vector<std::string>> classes;
    for (const auto& [path, is_folder] : tree_.list(folder)) {
      std::set<fs::path> visited;
      if (!tree_.is_archive()) visited = {fs::canonical(folder), fs::canonical(folder_)};
      std::vector<std::string> images;
      is_folder ? gather(path, visited, images) : left_out_.push_back(path);
      if (!images.empty()) classes[path.filename()] = std::move(images);
    }
    return classes;
  }

  void add_training_classes(const fs::path& folder) {
    for (auto& [name, images] : classes_in(folder)) {
      for (std::string& image : images) train_.push_back({std::move(image), std::ssize(data_.class_names)});
      data_.class_names.push_back(name);
    }
    if (data_.class_names.size() < 2) throw InputError(folder, " needs images in at least two class folders");
  }

  /// False for unlabelled images, which come loose or in one folder with a name such as unknown.
  bool add_test_classes(const fs::path& folder) {
    std::map<std::string, int64_t> exact, any_case;
    for (const std::string& name : data_.class_names) {
      const int64_t label = std::ssize(exact);
      exact[name] = label;
      any_case.try_emplace(lower_case(name), label);
    }
    const size_t left_out = left_out_.size();
    auto classes = classes_in(folder);
    if (classes.empty() || (classes.size() == 1 && !any_case.contains(lower_case(classes.begin()->first)))) {
      left_out_.resize(left_out);
      return false;
    }
    for (auto& [name, images] : classes) {
      if (!any_case.contains(lower_case(name))) {
        throw InputError(folder / name, " is a class with no training images; the nearest are: ",
                         join(near_misses(name, data_.class_names)));
      }
      const int64_t label = exact.contains(name) ? exact.at(name) : any_case.at(lower_case(name));
      for (std::string& image : images) test_.push_back({std::move(image), label});
    }
    return true;
  }

  /// By position and not by seed, so that every run is tested on the same images.
  void hold_out() {
    std::vector<int64_t> counts(data_.class_names.size()), seen(counts.size());
    for (const LabelledFile& file : train_) ++counts[file.label];
    std::vector<LabelledFile> kept;
    for (LabelledFile& file : train_) {
      const int64_t period = std::clamp<int64_t>(counts[file.label], 2, held_out_period);
      (++seen[file.label] % period == 0 ? test_ : kept).push_back(std::move(file));
    }
    train_ = std::move(kept);
    if (test_.empty())
      throw InputError(folder_, " has one image of each class, too few to both train and test on");
    data_.notes.push_back(
        concat("held out ", test_.size(), " images for testing, as there is no test folder with classes"));
  }

  /// Of up to a thousand evenly spaced images, which spares reading them all twice.
  Size2d usual_size() const {
    std::vector<Size2d> sizes(std::min<size_t>(train_.size(), 1000));
    for_each_index(std::ssize(sizes), [&](int64_t i) {
      const fs::path path = train_[i * train_.size() / sizes.size()].path;
      sizes[i] = image_size(path, tree_.read(path, max_image_file_bytes));
    });
    std::ranges::sort(sizes, {}, [](Size2d size) { return std::pair(size.area(), size.height); });
    const Size2d median = sizes[sizes.size() / 2];
    const int64_t longer = std::max({median.height, median.width, largest_default_side});
    const auto shrunk = [&](int64_t side) {
      return std::max<int64_t>(1, side * largest_default_side / longer);
    };
    return {shrunk(median.height), shrunk(median.width)};
  }

  ImageSet decode_all(const std::vector<LabelledFile>& files, int64_t channels, Size2d size) {
    ImageSet set{allocate_images({std::ssize(files), channels, size.height, size.width}, folder_),
                 Tensor::empty({std::ssize(files)}, {DType::i64})};
    auto* images = set.images.mutable_data<uint8_t>();
    auto* labels = set.labels.mutable_data<int64_t>();
    for_each_index(std::ssize(files), [&](int64_t i) {
      const fs::path path = files[i].path;
      const std::string contents = tree_.read(path, max_image_file_bytes);
      if (decode_image(path, contents, channels, size, images + i * channels * size.area()) != size)
        ++resized_;
      labels[i] = files[i].label;
    });
    return set;
  }

  const FileTree& tree_;
  const fs::path& folder_;
  ImageData data_;
  std::vector<LabelledFile> train_, test_;
  std::vector<std::string> left_out_;
  std::atomic<int64_t> resized_ = 0;
};

}  // namespace

ImageData read_class_folders(const FileTree& tree, const fs::path& folder, const ImageDataOptions& options) {
  return ClassFolders(tree, folder).read(options);
}

}  // namespace mantissa::data
