#include <algorithm>
#include <array>
#include <optional>

#include "formats.h"
#include "gzip_file.h"

#include "mantissa/core/error.h"
#include "mantissa/data/image_data.h"

// An IDX file is two zero bytes, an element type, a rank, one big-endian 32-bit size for each axis, and the
// elements.

namespace mantissa::data {
namespace {

namespace fs = std::filesystem;

constexpr uint8_t unsigned_bytes = 0x08;
constexpr int64_t most_inflation = 1032;  // Deflate cannot shrink data further.

class IdxReader : GzipFile {
 public:
  using GzipFile::GzipFile;

  Tensor read(int rank) {
    const uint32_t magic = read_word();
    if (magic != static_cast<uint32_t>(unsigned_bytes << 8 | rank)) {
      fail(concat("is not an IDX file of ", rank == 1 ? "labels" : "images",
                  magic >> 24 == '<' ? ": it looks like a web page" : ""));
    }
    Shape shape;
    double claimed = 1;
    for (int axis = 0; axis < rank; ++axis) {
      shape.push_back(read_word());
      claimed *= static_cast<double>(shape.back());
    }
    if (claimed == 0) fail(concat("is empty: its shape is ", shape));
    if (claimed > static_cast<double>(stored_bytes() * (is_gzipped() ? most_inflation : 1))) {
      fail(concat("is cut short: its ", stored_bytes(), " bytes cannot hold the shape ", shape));
    }
    Tensor values = Tensor::empty(shape, {DType::u8});
    read_exactly(values.mutable_bytes(), values.numel());
    // Reading past the end is also what makes zlib verify the checksum.
    if (uint8_t extra = 0; read_some(&extra, 1) > 0)
      fail(concat("holds more than its shape ", shape, " describes"));
    return values;
  }

 private:
  void read_exactly(void* destination, size_t bytes) {
    if (read_some(destination, bytes) != bytes) fail("is cut short");
  }

  uint32_t read_word() {
    uint32_t word = 0;
    read_exactly(&word, sizeof word);
    return __builtin_bswap32(word);
  }
};

std::optional<fs::path> find_file(const fs::path& folder, std::string_view stem, int rank) {
  for (const char* ending : {"", ".gz"}) {
    for (const char separator : {'-', '.'}) {
      fs::path path = folder / concat(stem, separator, "idx", rank, "-ubyte", ending);
      std::error_code ignored;
      if (fs::is_regular_file(path, ignored)) return path;
    }
  }
  return {};
}

fs::path require_file(const fs::path& folder, std::string_view stem, int rank) {
  const std::optional<fs::path> path = find_file(folder, stem, rank);
  if (!path)
    throw InputError(folder / concat(stem, "-idx", rank, "-ubyte"),
                     " is missing, gzipped or not; add it to the folder");
  return *path;
}

struct Split {
  Split(const fs::path& folder, std::string_view name)
      : image_path(require_file(folder, concat(name, "-images"), 3)),
        label_path(require_file(folder, concat(name, "-labels"), 1)),
        labels(IdxReader(label_path).read(1).to_vector<int64_t>()) {
    const Tensor images = IdxReader(image_path).read(3);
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
int64_t count_classes(const Split& train, const Split& test) {
  std::array<bool, 256> used{};
  for (const Split* split : {&train, &test}) {
    for (const int64_t label : split->labels) used.at(label) = true;
  }
  int64_t classes = 0;
  for (const Split* split : {&train, &test}) {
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

}  // namespace

bool holds_idx(const fs::path& folder) {
  return find_file(folder, "train-images", 3) || find_file(folder, "train-labels", 1) ||
         find_file(folder, "t10k-images", 3);
}

ImageData load_idx(const fs::path& folder) {
  const Split train(folder, "train");
  const Split test(folder, "t10k");
  const Shape train_size = train.set.images.shape().slice(2, 4);
  const Shape test_size = test.set.images.shape().slice(2, 4);
  if (train_size != test_size) {
    throw InputError(train.image_path, " has images of size ", train_size, ", but ", test.image_path, " has ",
                     test_size, "; use files from one data set");
  }
  return {.format = "IDX",
          .folder = folder,
          .train = train.set,
          .test = test.set,
          .classes = count_classes(train, test)};
}

}  // namespace mantissa::data
