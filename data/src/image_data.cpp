#include "mantissa/data/image_data.h"

#include <unistd.h>

#include <array>
#include <cstdlib>

#include "formats.h"
#include "image_formats.h"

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
  decltype(&read_idx) read;  ///< Null for an edition that is only recognised.
  std::string_view edition = {};
};

/// Class folders come last, as a folder of anything may happen to have some with images.
constexpr std::array<Layout, 8> layouts{{{"CIFAR-10", holds_cifar10, read_cifar10},
                                         {"CIFAR-100", holds_cifar100, read_cifar100},
                                         {"IDX", holds_idx, read_idx},
                                         {"CIFAR-10", holds_pickled_cifar10, nullptr, "Python (pickle)"},
                                         {"CIFAR-100", holds_pickled_cifar100, nullptr, "Python (pickle)"},
                                         {"CIFAR-10", holds_matlab_cifar10, nullptr, "Matlab"},
                                         {"CIFAR-100", holds_matlab_cifar100, nullptr, "Matlab"},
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

void resize_all(ImageSet& set, Size2d size, const fs::path& source) {
  const int64_t planes = set.images.size(0) * set.images.size(1);
  const Size2d own(set.images.size(2), set.images.size(3));
  if (own == size) return;
  Tensor resized = allocate_images({set.images.size(0), set.images.size(1), size.height, size.width}, source);
  for (int64_t plane = 0; plane < planes; ++plane) {
    resize_image(set.images.data<uint8_t>() + plane * own.area(), own, 1,
                 resized.mutable_data<uint8_t>() + plane * size.area(), size);
  }
  set.images = resized;
}

ImageData read_data_set(const FileTree& tree, const fs::path& folder, const ImageDataOptions& options) {
  const Layout& layout = *layout_of(tree, folder);
  if (layout.read == nullptr) {
    throw InputError(folder, " holds the ", layout.edition, " edition of ", layout.format,
                     "; get the binary edition, ", lower_case(std::string(layout.format)), "-binary.tar.gz, ",
                     layout.format == "CIFAR-10" ? concat("with ", OptionName::download)
                                                 : "from https://www.cs.toronto.edu/~kriz/cifar.html");
  }
  ImageData data = layout.read(tree, folder, options);
  data.format = layout.format;
  data.folder = folder;
  if (options.size) {
    for (ImageSet* set : {&data.train, &data.test}) resize_all(*set, *options.size, folder);
  }
  return data;
}

/// Such sets are downloaded file by file, so people name one of the files.
bool is_part_of_set(const fs::path& file) {
  const std::string name = file.filename();
  return FileTree().is_file(file) &&
         (name.ends_with("-ubyte") || name.ends_with("-ubyte.gz") || name.ends_with(".bin"));
}

}  // namespace

Tensor allocate_images(const Shape& shape, const fs::path& source) {
  constexpr double gigabyte = 1e9;
  double bytes = 1;
  for (const int64_t size : shape) bytes *= static_cast<double>(size);
  const auto memory = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (bytes > memory) {
    throw InputError("the images of ", source, ", ", shape, ", need ",
                     static_cast<int64_t>(bytes / gigabyte + 1), " GB of memory, and this machine has ",
                     static_cast<int64_t>(memory / gigabyte), "; use fewer, or a lower ",
                     OptionName::image_size);
  }
  return Tensor::empty(shape, {DType::u8});
}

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
  const fs::path root = is_part_of_set(path) ? fs::absolute(path).parent_path() : path;
  const FileTree tree(root);
  if (!tree.is_folder(root))
    throw InputError("there is no data folder ", root, "; fetch the data with ", OptionName::download,
                     ", or name another with ", OptionName::data_path);

  const std::vector<fs::path> found = find_data_sets(tree, root, options);
  if (found.size() == 1) return read_data_set(tree, found[0], options);
  if (found.size() > 1)
    throw InputError(root, " holds several data sets, such as ", found[0], " and ", found[1],
                     "; name one with ", OptionName::data_path);
  if (const auto archive = tree.is_archive() ? std::nullopt : only_archive_in(root);
      archive && (!options.only_preferred ||
                  archive->filename().string().starts_with(lower_case(options.preferred_format) + "-")))
    return load_images(*archive, options);
  throw InputError("found no ",
                   options.only_preferred
                       ? options.preferred_format + " files"
                       : "CIFAR batches, IDX files, or two or more class folders of PNG, JPEG or BMP images",
                   " in ", root, "; fetch the data with ", OptionName::download,
                   ", or name another folder with ", OptionName::data_path);
}

}  // namespace mantissa::data
