#include <algorithm>
#include <array>
#include <span>

#include "formats.h"

#include "mantissa/core/error.h"
#include "mantissa/core/file.h"
#include "mantissa/data/download.h"
#include "mantissa/data/image_data.h"

// A record is a label byte, and then the red, green and blue planes of a 32x32 image.

namespace mantissa::data {
namespace {

constexpr int64_t cifar_classes = 10;
constexpr int64_t cifar_side = 32;
constexpr int64_t image_bytes = 3 * cifar_side * cifar_side;
constexpr int64_t record_bytes = 1 + image_bytes;
constexpr std::string_view remedy = "; delete it and run with --download";
/// The training batches, and then the test batch.
constexpr std::array cifar10_files{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin",
                                   "data_batch_4.bin", "data_batch_5.bin", "test_batch.bin"};

int64_t count_records(const std::filesystem::path& path) {
  if (!is_present(path)) throw InputError(path, " is missing; run with --download to complete the data set");
  const int64_t bytes = InputFile(path).size();
  if (bytes == 0 || bytes % record_bytes != 0) {
    throw InputError(path, " is cut short or is no CIFAR-10 batch: its ", bytes,
                     " bytes are not whole records of ", record_bytes, remedy);
  }
  return bytes / record_bytes;
}

ImageSet read_batches(const std::filesystem::path& folder, std::span<const char* const> names) {
  std::vector<int64_t> counts;
  int64_t total = 0;
  for (const char* name : names) total += counts.emplace_back(count_records(folder / name));

  ImageSet set{Tensor::empty({total, 3, cifar_side, cifar_side}, {DType::u8}),
               Tensor::empty({total}, {DType::i64})};
  auto* image = set.images.mutable_data<uint8_t>();
  auto* labels = set.labels.mutable_data<int64_t>();
  for (size_t batch = 0; batch < names.size(); ++batch) {
    InputFile file(folder / names[batch]);
    for (int64_t record = 0; record < counts[batch]; ++record, image += image_bytes) {
      uint8_t label = 0;
      file.read(&label, 1);
      if (label >= cifar_classes) {
        throw InputError(folder / names[batch], " has the label ", label, " in record ", record,
                         ", but CIFAR-10's labels are 0 to 9", remedy);
      }
      *labels++ = label;
      file.read(image, image_bytes);
    }
  }
  return set;
}

}  // namespace

bool holds_cifar10(const std::filesystem::path& folder) {
  return std::ranges::any_of(cifar10_files, [&](const char* name) { return is_present(folder / name); });
}

std::filesystem::path cifar10_folder(const std::filesystem::path& folder) {
  constexpr const char* unpacked = "cifar-10-batches-bin";
  return holds_cifar10(folder) || (folder / "").parent_path().filename() == unpacked ? folder
                                                                                     : folder / unpacked;
}

void download_cifar10(const std::filesystem::path& folder, const std::string& url,
                      const DownloadProgress& progress) {
  const std::filesystem::path target = cifar10_folder(folder);
  if (std::ranges::all_of(cifar10_files, [&](const char* name) { return is_present(target / name); })) return;
  download_and_unpack({.url = url, .md5 = "c32a1d4ab5d03f1284b67883e8d87530", .bytes = 170'052'171}, target,
                      progress);
}

ImageData load_cifar10(const std::filesystem::path& folder) {
  ImageData data{.format = "CIFAR-10", .folder = cifar10_folder(folder), .classes = cifar_classes};
  data.class_names = {"airplane", "automobile", "bird",  "cat",  "deer",
                      "dog",      "frog",       "horse", "ship", "truck"};
  data.train = read_batches(data.folder, std::span(cifar10_files).first(5));
  data.test = read_batches(data.folder, std::span(cifar10_files).last(1));
  return data;
}

}  // namespace mantissa::data
