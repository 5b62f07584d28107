#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <sstream>

#include "images/layouts/readers.h"

#include "mantissa/core/messages.h"
#include "mantissa/core/view.h"
#include "mantissa/data/limits.h"
#include "mantissa/ops/elementwise.h"

// An IDX file is two zero bytes, an element type, a rank, one big-endian 32-bit size for each axis, and the
// elements.

namespace mantissa::data {
namespace {

constexpr uint8_t unsigned_bytes = 0x08;
constexpr int64_t max_compression_ratio = 1032;  // Deflate cannot shrink data further.

uint32_t read_word(GzipFile& file) {
  uint32_t word = 0;
  file.read_exactly(&word, sizeof word);
  return __builtin_bswap32(word);
}

Shape read_idx_shape(GzipFile& file, int rank) {
  if (read_word(file) != static_cast<uint32_t>(unsigned_bytes << 8 | rank)) {
    file.refuse_web_page();
    file.fail(concat("is not an IDX file of ", rank == 1 ? "labels" : "images", " as unsigned bytes"));
  }
  Shape shape;
  double claimed = 1;
  for (int axis = 0; axis < rank; ++axis) {
    shape.push_back(read_word(file));
    claimed *= static_cast<double>(shape.back());
  }
  if (claimed == 0) file.fail(concat("is empty: its shape is ", shape));
  if (claimed > static_cast<double>(file.stored_bytes() * (file.is_gzipped() ? max_compression_ratio : 1)))
    file.fail(concat("is cut short: its ", file.stored_bytes(), " bytes cannot hold the shape ", shape));
  if (rank == 3 && std::max(shape[1], shape[2]) > max_image_side)
    throw InputError(file.path(), " has the shape ", shape, ", but a side may have at most ", max_image_side,
                     " pixels");
  return shape;
}

Tensor read_idx_file(GzipFile file, int rank) {
  // A gzipped file's size shows only on reading it, so a large claimed size is checked before allocating.
  constexpr int64_t trusted_bytes = int64_t{1} << 26;
  const Shape shape = read_idx_shape(file, rank);
  const int64_t bytes = element_count(shape);
  if (file.is_gzipped() && bytes > trusted_bytes) file.require_more(bytes);
  Tensor values = allocate_images(shape, file.path());
  file.read_exactly(values.mutable_bytes(), bytes);
  // Reading past the end is also what makes zlib verify the checksum.
  if (uint8_t extra = 0; file.read_some(&extra, 1) > 0)
    file.fail(concat("holds more than its shape ", shape, " describes"));
  return values;
}

std::optional<fs::path> find_file(const FileTree& tree, const fs::path& folder, std::string_view stem,
                                  int rank) {
  for (const char* ending : {"", ".gz"}) {
    for (const char separator : {'-', '.'}) {
      const std::string name = concat(stem, separator, "idx", rank, "-ubyte", ending);
      if (tree.is_file(folder / name)) return folder / name;
    }
  }
  // Some programs unpack each file into a folder of its own name.
  const fs::path own_folder = folder / concat(stem, "-idx", rank, "-ubyte");
  if (folder.filename() != own_folder.filename() && tree.is_folder(own_folder))
    return find_file(tree, own_folder, stem, rank);
  return {};
}

fs::path require_file(const FileTree& tree, const fs::path& folder, std::string_view stem, int rank) {
  const std::optional<fs::path> path = find_file(tree, folder, stem, rank);
  if (!path)
    throw InputError(folder / concat(stem, "-idx", rank, "-ubyte"),
                     " is missing, gzipped or not; add it to the folder");
  return *path;
}

/// What the names of a set's files start with: nothing for MNIST, and such as "emnist-letters-" for EMNIST.
std::optional<std::string> prefix_of(const std::string& name) {
  for (const char* stem :
       {"train-images", "train-labels", "t10k-images", "t10k-labels", "test-images", "test-labels"}) {
    const size_t start = name.find(stem);
    if (start != std::string::npos && (name.ends_with("-ubyte") || name.ends_with("-ubyte.gz")))
      return name.substr(0, start);
  }
  return {};
}

std::set<std::string> prefixes_in(const FileTree& tree, const fs::path& folder) {
  std::set<std::string> prefixes;
  for (const FileTree::Entry& entry : tree.list(folder)) {
    if (const auto prefix = prefix_of(entry.path.filename())) prefixes.insert(*prefix);
  }
  return prefixes;
}

std::string choose_prefix(const FileTree& tree, const fs::path& path) {
  if (!tree.is_folder(path)) return prefix_of(path.filename()).value_or("");
  const std::set<std::string> prefixes = prefixes_in(tree, path);
  if (prefixes.size() > 1 && !prefixes.contains(""))
    throw InputError(path, " holds several data sets: ", join({prefixes.begin(), prefixes.end()}),
                     "; name a file of one with ", OptionName::data_path);
  return prefixes.empty() ? "" : *prefixes.begin();
}

struct IdxPart {
  IdxPart(const FileTree& tree, const fs::path& folder, std::string_view name)
      : image_path(require_file(tree, folder, concat(name, "-images"), 3)),
        label_path(require_file(tree, folder, concat(name, "-labels"), 1)),
        labels(read_idx_file(tree.open(label_path), 1).to_vector<int64_t>()) {
    const Tensor images = read_idx_file(tree.open(image_path), 3);
    if (images.size(0) != std::ssize(labels)) {
      throw InputError(image_path, " has ", images.size(0), " images, but ", label_path, " has ",
                       labels.size(), " labels; use files from one data set");
    }
    const Shape shape{images.size(0), 1, images.size(1), images.size(2)};
    set = {images.as_strided(shape, packed_strides(shape, Axes::iota(4)), 0), Tensor::from(labels)};
  }

  fs::path image_path, label_path;
  std::vector<int64_t> labels;
  ImageSet set;
};

/// The format does not state the classes. Past the usual ten, a label that follows an unused one is taken for
/// damage.
int64_t count_classes(const IdxPart& train, const IdxPart& test) {
  std::array<bool, 256> used{};
  for (const IdxPart* split : {&train, &test}) {
    for (const int64_t label : split->labels) used.at(label) = true;
  }
  int64_t classes = 0;
  for (const IdxPart* split : {&train, &test}) {
    for (size_t record = 0; record < split->labels.size(); ++record) {
      const int64_t label = split->labels[record];
      if (label >= 10 && !used.at(label - 1)) {
        throw InputError(split->label_path, " has the label ", label, " in record ", record,
                         ", which is out of range, as no record has ", label - 1,
                         "; number the classes without gaps");
      }
      classes = std::max(classes, label + 1);
    }
  }
  return classes;
}

/// EMNIST stores each image transposed, and numbers its letters from 1.
void fix_emnist_layout(ImageData& data, int64_t first_label) {
  for (ImageSet* set : {&data.train, &data.test}) {
    set->images = ops::contiguous(view::transpose(set->images, 2, 3));
    for (int64_t& label : std::span(set->labels.mutable_data<int64_t>(), set->size())) label -= first_label;
  }
  data.classes -= first_label;
}

/// Each line of EMNIST's mapping has a label and its character's code. Empty unless every class has one.
std::vector<std::string> emnist_names(const std::vector<std::string>& lines, int64_t first_label,
                                      int64_t classes) {
  std::vector<std::string> names;
  for (const std::string& line : lines) {
    int64_t label = 0, code = 0;
    if (std::istringstream(line) >> label >> code && label == first_label + std::ssize(names) && code > ' ' &&
        code < 127)
      names.emplace_back(1, static_cast<char>(code));
  }
  if (std::ssize(names) != classes) names.clear();
  return names;
}

}  // namespace

bool holds_idx(const FileTree& tree, const fs::path& folder) {
  const auto has_images = [&](const std::string& prefix) {
    return find_file(tree, folder, prefix + "train-images", 3) ||
           find_file(tree, folder, prefix + "train-labels", 1) ||
           find_file(tree, folder, prefix + "t10k-images", 3);
  };
  return std::ranges::any_of(prefixes_in(tree, folder), has_images);
}

ImageData read_idx(const FileTree& tree, const fs::path& path, const ImageDataOptions& /*options*/) {
  const fs::path folder = tree.is_folder(path) ? path : path.parent_path();
  const std::string prefix = choose_prefix(tree, path);
  const IdxPart train(tree, folder, prefix + "train");
  const bool says_test = find_file(tree, folder, prefix + "test-images", 3) &&
                         !find_file(tree, folder, prefix + "t10k-images", 3);
  const IdxPart test(tree, folder, prefix + (says_test ? "test" : "t10k"));
  const Shape train_size = train.set.images.shape().slice(2, 4);
  const Shape test_size = test.set.images.shape().slice(2, 4);
  if (train_size != test_size) {
    throw InputError(train.image_path, " has images of size ", train_size, ", but ", test.image_path, " has ",
                     test_size, "; use files from one data set");
  }
  ImageData data{.train = train.set, .test = test.set, .classes = count_classes(train, test)};
  if (!prefix.starts_with("emnist-")) return data;
  const int64_t first_label =
      std::min({std::ranges::min(train.labels), std::ranges::min(test.labels), int64_t{1}});
  fix_emnist_layout(data, first_label);
  if (const fs::path mapping = folder / (prefix + "mapping.txt"); tree.is_file(mapping))
    data.class_names = emnist_names(lines_of(tree.open(mapping)), first_label, data.classes);
  return data;
}

}  // namespace mantissa::data
