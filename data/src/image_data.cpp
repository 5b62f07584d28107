#include "mantissa/data/image_data.h"

#include <cstdlib>

#include "formats.h"

#include "mantissa/core/error.h"

namespace mantissa::data {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::filesystem::path default_data_folder() {
  const std::string chosen = environment("MANTISSA_DATA");
  return chosen.empty() ? std::filesystem::path(environment("HOME")) / ".cache" / "mantissa"
                        : std::filesystem::path(chosen);
}

ImageData load_images(const std::filesystem::path& folder) {
  if (holds_idx(folder) && cifar10_folder(folder) != folder) return load_idx(folder);
  if (holds_cifar10(cifar10_folder(folder))) return load_cifar10(folder);

  if (is_present(folder / "data_batch_1") || is_present(folder / "cifar-10-batches-py")) {
    throw InputError(folder,
                     " holds the Python (pickle) edition of CIFAR-10; get the binary edition, "
                     "cifar-10-binary.tar.gz, with --download");
  }
  std::error_code ignored;
  if (std::filesystem::is_regular_file(folder, ignored)) {
    throw InputError(folder, " is a file; give --data the folder that holds the unpacked data set");
  }
  throw InputError(
      is_present(folder) ? "found no CIFAR-10 batches or IDX files in " : "there is no data folder ", folder,
      "; fetch the data with --download, or name another folder with --data");
}

}  // namespace mantissa::data
