#include "images/decoding.h"

#include <array>
#include <atomic>
#include <numeric>

#include "mantissa/core/messages.h"
#include "mantissa/core/view.h"
#include "mantissa/data/checksum.h"
#include "mantissa/data/image_file.h"
#include "mantissa/data/limits.h"

namespace mantissa::data {
namespace {

using Levels = std::vector<uint16_t>;

constexpr int64_t white = 65535;
constexpr int level_step = 257;  ///< From one 8-bit level to the next.
/// A picture is hashed as it decodes for this size, so that no option changes its hash.
constexpr int64_t hashed_side = 128;

uint8_t in_8_bits(uint16_t level) { return static_cast<uint8_t>((level + level_step / 2) / level_step); }

/// White, as in an image viewer, unless over a tenth of the drawing would lack contrast. Then it is the first
/// grey with enough contrast.
int64_t background_for(const Levels& rgba) {
  std::array<int64_t, 256> drawn{};
  int64_t total = 0;
  for (size_t pixel = 0; pixel < rgba.size(); pixel += 4) {
    const auto [least, most] = std::minmax({rgba[pixel], rgba[pixel + 1], rgba[pixel + 2]});
    // A strong colour stands out from any grey.
    if (most - least < white / 2) drawn[(least + most) / 2 / level_step] += rgba[pixel + 3];
    total += rgba[pixel + 3];
  }
  const auto drawn_within = [&](int level, int distance) {
    return std::accumulate(drawn.begin() + std::max(level - distance, 0),
                           drawn.begin() + std::min(level + distance + 1, 256), int64_t{0});
  };
  for (const int contrast : {60, 30, 15}) {
    for (const int level : {255, 0, 128, 192, 64, 224, 32, 160, 96}) {
      if (10 * drawn_within(level, contrast) <= total) return int64_t{level} * level_step;
    }
  }
  return white;
}

uint32_t hash_of(const Levels& levels) {
  std::string bytes(levels.size(), '\0');
  std::ranges::transform(levels, bytes.begin(), in_8_bits);
  return Checksum().add(bytes).value();
}

DecodedFile decode_file(const fs::path& path, std::string_view contents, const ImageWriter& writer,
                        int64_t index, Hashing hashing) {
  const int64_t side = writer.least_side_to_decode();
  Picture picture(path, contents, side);
  DecodedFile file{.checksum = Checksum().add(contents).value(),
                   .was_resized = picture.was_shrunk() || picture.size() != writer.size,
                   .lost_bit_depth = picture.depth() > 8};
  file.is_exact = picture.is_plain_png() && !writer.crops() && !file.was_resized && !file.lost_bit_depth;
  composite_on_background(picture);
  if (hashing == Hashing::on) {
    const bool may_differ = side > hashed_side && picture.is_jpeg();
    file.hash =
        hash_of(may_differ ? Picture(path, contents, hashed_side).pixels("RGB") : picture.pixels("RGB"));
  }
  writer.write(index, picture);
  return file;
}

}  // namespace

void composite_on_background(Picture& picture) {
  if (!picture.has_alpha()) return;
  Levels levels = picture.pixels("RGBA");
  const int64_t background = background_for(levels);
  for (size_t pixel = 0; pixel < levels.size() / 4; ++pixel) {
    const int64_t alpha = levels[4 * pixel + 3];
    for (size_t channel = 0; channel < 3; ++channel)
      levels[3 * pixel + channel] =
          static_cast<uint16_t>((levels[4 * pixel + channel] * alpha + background * (white - alpha)) / white);
  }
  picture.replace_with_opaque(std::move(levels));
}

ImageWriter::ImageWriter(Tensor& images, std::optional<CenterCrop> crop)
    : size(images.size(2), images.size(3)),
      channels_(images.size(1)),
      pixels_(images.mutable_data<uint8_t>()),
      crop_(std::move(crop)) {
  if (channels_ != 1 && channels_ != 3)
    throw InputError("an image file gives 1 channel or 3, but ", channels_, " are needed");
  if (!crop_) return;
  if (channels_ == 1 && crop_->fill.size() > 1)
    crop_->fill = {static_cast<uint8_t>(std::accumulate(crop_->fill.begin(), crop_->fill.end(), size_t{0}) /
                                        crop_->fill.size())};
  crop_->check(channels_);
}

/// A published model's crop is defined on all of a picture's pixels.
int64_t ImageWriter::least_side_to_decode() const {
  return crop_ ? max_image_side : std::max({size.height, size.width, hashed_side});
}

void ImageWriter::write(int64_t index, Picture& picture) const {
  if (crop_) return store(index, resize_and_crop(planes_of(picture), size, *crop_));
  if (picture.size() != size) picture.resize(size);
  store(index, planes_of(picture));
}

void ImageWriter::write(int64_t index, const Picture& picture, const Region& part) const {
  const Tensor rows = view::slice(planes_of(picture), 1, part.top, part.top + part.size.height);
  store(index, resize_image(view::slice(rows, 2, part.left, part.left + part.size.width), size,
                            crop_ ? crop_->interpolation : Resampling::bilinear));
}

Tensor ImageWriter::planes_of(const Picture& picture) const {
  const Levels levels = picture.pixels(channels_ == 1 ? "I" : "RGB");
  Tensor planes = Tensor::empty({channels_, picture.size().height, picture.size().width}, {DType::u8});
  auto* next = planes.mutable_data<uint8_t>();
  for (int64_t channel = 0; channel < channels_; ++channel) {
    for (int64_t i = channel; i < std::ssize(levels); i += channels_) *next++ = in_8_bits(levels[i]);
  }
  return planes;
}

void ImageWriter::store(int64_t index, const Tensor& image) const {
  std::copy_n(image.data<uint8_t>(), image.numel(), pixels_ + index * image.numel());
}

std::string as_pnm_file(const Tensor& images, int64_t index) {
  const int64_t channels = images.size(1), area = images.size(2) * images.size(3);
  const uint8_t* image = images.data<uint8_t>() + index * channels * area;
  std::string file = concat(channels == 1 ? "P5 " : "P6 ", images.size(3), " ", images.size(2), " 255\n");
  for (int64_t i = 0; i < channels * area; ++i)
    file += static_cast<char>(image[i % channels * area + i / channels]);
  return file;
}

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

std::vector<DecodedFile> decode_files(const FileTree& tree, std::span<const std::string> paths,
                                      const ImageWriter& writer, Hashing hashing) {
  std::vector<DecodedFile> files(paths.size());
  for_each_picture(std::ssize(paths), [&](int64_t i) {
    try {
      files[i] = decode_file(paths[i], tree.read(paths[i], max_image_file_bytes), writer, i, hashing);
    } catch (const InputError& error) {
      files[i].fault = error.what();
    }
  });
  return files;
}

std::string describe_lost_bit_depth(int64_t count) {
  return concat("cut ", count, " images from 16 bits a channel to 8, so levels under ", level_step,
                " apart may become equal; if they use little of their range, stretch it first");
}

/// It samples up to a thousand evenly spaced files, to avoid reading them all twice.
std::optional<Size2d> median_size(const FileTree& tree, std::span<const std::string> paths) {
  std::vector<Size2d> sizes(std::min<size_t>(paths.size(), 1000));
  for_each_picture(std::ssize(sizes), [&](int64_t i) {
    const fs::path path = paths[i * paths.size() / sizes.size()];
    try {
      sizes[i] = Picture::size_in_file(path, tree.read(path, max_image_file_bytes));
    } catch (const InputError&) {
      sizes[i] = 0;  // Decoding reports all the bad files together.
    }
  });
  std::erase(sizes, Size2d(0));
  if (sizes.empty()) return {};
  std::ranges::sort(sizes, {}, [](Size2d size) { return std::pair(size.area(), size.height); });
  return sizes[sizes.size() / 2];
}

Tensor resize_images(const Tensor& images, Size2d size, const std::optional<CenterCrop>& crop,
                     const fs::path& source) {
  Tensor resized = allocate_images({images.size(0), images.size(1), size.height, size.width}, source);
  const ImageWriter writer(resized, crop);
  for_each_picture(images.size(0), [&](int64_t index) {
    const std::string file = as_pnm_file(images, index);
    Picture picture(source, file, max_image_side);
    writer.write(index, picture);
  });
  return resized;
}

Tensor read_images(const std::vector<fs::path>& paths, int64_t channels, Size2d size) {
  return read_images(paths, channels, size, std::nullopt);
}

Tensor read_images(const std::vector<fs::path>& paths, int64_t channels, Size2d size,
                   const std::optional<CenterCrop>& crop) {
  Tensor images = allocate_images({std::ssize(paths), channels, size.height, size.width}, "these files");
  std::vector<std::string> faults;
  int64_t lost_bit_depth = 0;
  for (const DecodedFile& file :
       decode_files({}, std::vector<std::string>(paths.begin(), paths.end()), {images, crop}, Hashing::off)) {
    if (!file.fault.empty()) faults.push_back(file.fault);
    lost_bit_depth += file.lost_bit_depth ? 1 : 0;
  }
  if (!faults.empty()) throw InputError(join(faults, "; "));
  // A user's Dataset may call this for every sample.
  static std::atomic<bool> has_noted = false;
  if (lost_bit_depth > 0 && !has_noted.exchange(true)) print_note(describe_lost_bit_depth(lost_bit_depth));
  return images;
}

Tensor read_image(const fs::path& path, int64_t channels, Size2d size) {
  return view::try_reshape(read_images({path}, channels, size), {channels, size.height, size.width});
}

}  // namespace mantissa::data
