#include "images/image_files.h"

#include "mantissa/core/view.h"
#include "mantissa/data/limits.h"
#include "mantissa/ops/runtime.h"

namespace mantissa::data {

std::string_view pixels_of(const Tensor& images, int64_t index) {
  const int64_t bytes = images.numel() / images.size(0);
  return {reinterpret_cast<const char*>(images.bytes()) + index * bytes, static_cast<size_t>(bytes)};
}

uint64_t pixel_hash_of(const ImageSet& set, int64_t index) {
  return set.files ? set.files->files[index].pixel_hash
                   : std::hash<std::string_view>()(pixels_of(set.images, index));
}

int64_t ImageFiles::images_at_once() const {
  constexpr int64_t usual_bytes = 4 << 20, least_for_a_thread = 4;
  return std::max(usual_bytes / image_bytes(), least_for_a_thread * num_threads());
}

void ImageFiles::scan_originals() {
  for (int64_t first = 0; first < originals.size(0); first += images_at_once()) {
    const Tensor images =
        resize_images(view::slice(originals, 0, first, first + images_at_once()), size, crop, "one batch");
    for (int64_t row = 0; row < images.size(0); ++row) {
      const std::string_view pixels = pixels_of(images, row);
      files.push_back(
          {"", 0, Checksum().add(pixels).value(), std::hash<std::string_view>()(pixels), first + row});
    }
  }
}

std::vector<DecodedFile> ImageFiles::scan(std::span<const std::string> paths, Hashing hashing) {
  const auto at_once = static_cast<size_t>(images_at_once());
  std::vector<DecodedFile> found;
  if (paths.empty()) return found;
  found.reserve(paths.size());
  files.reserve(paths.size());
  Tensor images = allocate_images(
      {static_cast<int64_t>(std::min(at_once, paths.size())), channels, size.height, size.width},
      "one batch");
  for (; !paths.empty(); paths = paths.subspan(std::min(at_once, paths.size()))) {
    int64_t row = 0;
    for (DecodedFile& file :
         decode_files(*tree, paths.first(std::min(at_once, paths.size())), {images, crop}, hashing)) {
      const std::string_view pixels = file.fault.empty() ? pixels_of(images, row) : "";
      files.push_back({paths[row++], file.checksum, Checksum().add(pixels).value(),
                       std::hash<std::string_view>()(pixels)});
      found.push_back(std::move(file));
    }
  }
  return found;
}

std::string ImageFiles::read(int64_t index) const {
  const File& file = files[index];
  if (originals.defined()) return as_pnm_file(originals, file.original);
  std::string contents = tree->read(file.path, max_image_file_bytes);
  if (Checksum().add(contents).value() != file.file_checksum)
    throw InputError(file.path, " has changed since the data set was loaded");
  return contents;
}

Shape ImageSet::shape() const {
  return files ? Shape{size(), files->channels, files->size.height, files->size.width} : images.shape();
}

Checksum ImageSet::checksum() const {
  Checksum sum;
  if (!files) return sum.add(images).add(labels);
  for (const ImageFiles::File& file : files->files) sum.add_summed(file.pixel_checksum, files->image_bytes());
  return sum.add(labels);
}

}  // namespace mantissa::data
