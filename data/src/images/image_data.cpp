#include "mantissa/data/image_data.h"

#include <array>
#include <cstdlib>
#include <set>
#include <utility>

#include "images/class_index.h"
#include "images/image_files.h"
#include "images/layouts/readers.h"
#include "images/subsets.h"
#include "sources/file_checks.h"

#include "mantissa/core/messages.h"
#include "mantissa/data/limits.h"

namespace mantissa::data {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool holds_pickled_cifar10(const FileTree& tree, const fs::path& folder) {
  return tree.is_file(folder / "data_batch_1") || tree.is_file(folder / "batches.meta");
}

bool holds_pickled_cifar100(const FileTree& tree, const fs::path& folder) {
  return tree.is_file(folder / "meta") && tree.is_file(folder / "train");
}

bool holds_matlab_cifar10(const FileTree& tree, const fs::path& folder) {
  return tree.is_file(folder / "data_batch_1.mat");
}

bool holds_matlab_cifar100(const FileTree& tree, const fs::path& folder) {
  return tree.is_file(folder / "meta.mat") && tree.is_file(folder / "train.mat");
}

struct Layout {
  std::string_view format;
  decltype(&holds_idx) is_in;
  decltype(&read_idx) read;  ///< Null for an edition that is recognised but cannot be read.
  std::string_view edition = {};
};

/// Class folders come last, as any folder may happen to have subfolders with images.
constexpr std::array<Layout, 9> layouts{{{"CIFAR-10", holds_cifar10, read_cifar10},
                                         {"CIFAR-100", holds_cifar100, read_cifar100},
                                         {"IDX", holds_idx, read_idx},
                                         {"CIFAR-10", holds_pickled_cifar10, nullptr, "Python (pickle)"},
                                         {"CIFAR-100", holds_pickled_cifar100, nullptr, "Python (pickle)"},
                                         {"CIFAR-10", holds_matlab_cifar10, nullptr, "Matlab"},
                                         {"CIFAR-100", holds_matlab_cifar100, nullptr, "Matlab"},
                                         {"a table of labels", holds_label_table, read_label_table},
                                         {"class folders", holds_class_folders, read_class_folders}}};

const Layout* layout_of(const FileTree& tree, const fs::path& folder,
                        std::span<const Layout> among = layouts) {
  const auto found =
      std::ranges::find_if(among, [&](const Layout& layout) { return layout.is_in(tree, folder); });
  return found != among.end() ? &*found : nullptr;
}

std::vector<fs::path> find_data_sets(const FileTree& tree, const fs::path& root,
                                     const ImageDataOptions& options) {
  if (layout_of(tree, root, std::span(layouts).first(3)) != nullptr) return {root};
  for (const Layout& layout : layouts) {
    if (layout.format != options.preferred_format) continue;
    std::vector<fs::path> found =
        tree.search(root, [&](const fs::path& folder) { return layout.is_in(tree, folder); });
    if (!found.empty()) return found;
  }
  if (layout_of(tree, root) != nullptr) return {root};
  if (options.only_preferred) return {};
  // An edition that cannot be read matters only if nothing else is there.
  std::vector<fs::path> found =
      tree.search(root, [&](const fs::path& folder) { return layout_of(tree, folder) != nullptr; });
  const auto is_unreadable = [&](const fs::path& folder) { return layout_of(tree, folder)->read == nullptr; };
  if (!std::ranges::all_of(found, is_unreadable)) std::erase_if(found, is_unreadable);
  return found;
}

std::vector<ImageSet*> sets_of(ImageData& data) {
  std::vector<ImageSet*> sets{&data.train, &data.test};
  if (data.validation) sets.push_back(&*data.validation);
  return sets;
}

/// Gives the labels the order of `names`, if those are the same classes.
void adopt_classes(ImageData& data, const std::vector<std::string>& names) {
  if (names.empty() || names.size() != data.class_names.size()) return;
  const ClassIndex index(names);
  std::vector<int64_t> labels;
  for (const std::string& name : data.class_names) labels.push_back(index.find(name).value_or(-1));
  if (const std::set distinct(labels.begin(), labels.end());
      distinct.contains(-1) || distinct.size() != names.size())
    return;
  for (ImageSet* set : sets_of(data)) {
    for (int64_t& label : std::span(set->labels.mutable_data<int64_t>(), set->size())) label = labels[label];
  }
  data.class_names = names;
}

/// For the formats whose files hold many images. The others' are resized as they are decoded.
void resize_arrays(ImageData& data, const ImageDataOptions& options) {
  const std::optional<Size2d> size = options.size || !options.crop ? options.size : options.file_size;
  if (!size) return;
  int64_t bytes = 0;
  for (const ImageSet* set : sets_of(data)) bytes += set->size() * set->shape()[1] * size->area();
  for (ImageSet* set : sets_of(data)) {
    if (!options.crop && *size == Size2d(set->shape()[2], set->shape()[3])) continue;
    data.has_exact_pixels = false;
    if (options.max_decoded_bytes && bytes > *options.max_decoded_bytes) {
      const auto files = std::make_shared<ImageFiles>(
          ImageFiles{nullptr, set->shape()[1], *size, options.crop, std::exchange(set->images, {})});
      files->scan_originals();
      set->files = files;
    } else {
      set->images = resize_images(set->images, *size, options.crop, data.folder);
    }
  }
}

ImageData read_data_set(const FileTree& tree, const Layout& layout, const fs::path& folder,
                        const ImageDataOptions& options) {
  if (layout.read == nullptr) {
    throw InputError(folder, " holds the ", layout.edition, " edition of ", layout.format,
                     "; get the binary edition, ", lower_case(std::string(layout.format)), "-binary.tar.gz, ",
                     layout.format == "CIFAR-10" ? concat("with ", OptionName::download)
                                                 : "from https://www.cs.toronto.edu/~kriz/cifar.html");
  }
  ImageData data = layout.read(tree, folder, options);
  data.format = layout.format;
  data.folder = folder;
  // Before resizing, so that the size does not change which images are held out.
  if (options.validation.fraction != 0 && !data.validation)
    hold_out_validation(data, hashed_images(data.train), options.validation.fraction);
  if (layout.format.starts_with("CIFAR") || layout.format == "IDX") resize_arrays(data, options);
  adopt_classes(data, options.class_names);
  note_shared_images(data);
  return data;
}

/// The layout that a single file's name indicates. Some sets are downloaded file by file, and some share a
/// folder.
const Layout* layout_of_file(const fs::path& file) {
  const std::string name = lower_case(file.filename());
  const auto named = [](std::string_view format) {
    return &*std::ranges::find(layouts, format, &Layout::format);
  };
  if (name.ends_with("-ubyte") || name.ends_with("-ubyte.gz")) return named("IDX");
  return name.ends_with(".csv") ? named("a table of labels") : nullptr;
}

}  // namespace

std::filesystem::path default_data_folder() {
  const std::string chosen = environment("MANTISSA_DATA");
  return chosen.empty() ? std::filesystem::path(environment("HOME")) / ".cache" / "mantissa"
                        : std::filesystem::path(chosen);
}

ImageData load_images(const fs::path& path, const ImageDataOptions& options) {
  if (const auto& size = options.size; size && (std::min(size->height, size->width) < 1 ||
                                                std::max(size->height, size->width) > max_image_side))
    throw InputError("an image's sides must be from 1 to ", max_image_side, ", but ", *size,
                     " was asked for");
  if (const Layout* layout = layout_of_file(path)) {
    const fs::path file = path.has_parent_path() ? path : "." / path;
    if (const FileTree tree(file.parent_path()); tree.is_file(file))
      return read_data_set(tree, *layout, file, options);
  }
  const bool is_cifar_file = path.extension() == ".bin" && FileTree().is_file(path);
  const fs::path root = is_cifar_file ? fs::absolute(path).parent_path() : path;
  const FileTree tree(root);
  if (!tree.is_folder(root))
    throw InputError("there is no data folder ", root, "; fetch the data with ", OptionName::download,
                     ", or name another with ", OptionName::data_path);

  const std::vector<fs::path> found = find_data_sets(tree, root, options);
  if (found.size() == 1) return read_data_set(tree, *layout_of(tree, found[0]), found[0], options);
  if (found.size() > 1)
    throw InputError(root, " holds several data sets, such as ", found[0], " and ", found[1],
                     "; name one with ", OptionName::data_path);
  if (const auto archive = tree.is_archive() ? std::nullopt : only_archive_in(root);
      archive && (!options.only_preferred ||
                  archive->filename().string().starts_with(lower_case(options.preferred_format) + "-")))
    return load_images(*archive, options);
  throw InputError("found no ",
                   options.only_preferred ? options.preferred_format + " files"
                                          : "CIFAR batches, IDX files, two or more class folders of images, "
                                            "or images with a CSV file of labels",
                   " in ", root, "; fetch the data with ", OptionName::download,
                   ", or name another folder with ", OptionName::data_path);
}

}  // namespace mantissa::data
