#include "mantissa/data/image_file.h"

#include <stb/stb_image.h>

#include <algorithm>
#include <vector>

#include "image_formats.h"

namespace mantissa::data {
namespace {

/// stb_image takes what a cut file lacks for zeros, so this notes whether it asked for any.
struct ImageBytes {
  std::string_view unread;
  bool ran_out = false;

  static int read(void* self, char* destination, int most) {
    auto& bytes = *static_cast<ImageBytes*>(self);
    bytes.ran_out |= bytes.unread.empty();
    const auto count = static_cast<int>(bytes.unread.copy(destination, most));
    skip(self, count);
    return count;
  }
  static void skip(void* self, int count) {
    std::string_view& unread = static_cast<ImageBytes*>(self)->unread;
    unread.remove_prefix(std::min<size_t>(count, unread.size()));
  }
  static int is_at_end(void* self) { return static_cast<ImageBytes*>(self)->unread.empty() ? 1 : 0; }
  static constexpr stbi_io_callbacks callbacks{read, skip, is_at_end};
};

/// How much of the stretch that a new pixel covers lies in each old one, from `first` on. They sum to the old
/// length.
struct Coverage {
  Coverage(int64_t from, int64_t to, int64_t pixel) : first(pixel * from / to) {
    for (int64_t old = first; old * to < (pixel + 1) * from; ++old)
      shares.push_back(static_cast<int32_t>(std::min((pixel + 1) * from, (old + 1) * to) -
                                            std::max(pixel * from, old * to)));
  }

  int64_t first;
  std::vector<int32_t> shares;
};

}  // namespace

void resize_image(const uint8_t* pixels, Size2d from, int64_t channels, uint8_t* planes, Size2d to) {
  if (from == to) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t i = 0; i < to.area(); ++i) *planes++ = pixels[i * channels + channel];
    }
    return;
  }
  std::vector<Coverage> columns;
  for (int64_t x = 0; x < to.width; ++x) columns.emplace_back(from.width, to.width, x);
  const int64_t row_length = from.width * channels;
  for (int64_t y = 0; y < to.height; ++y) {
    const Coverage rows(from.height, to.height, y);
    std::vector<int32_t> sums(row_length);
    for (int64_t row = 0; row < std::ssize(rows.shares); ++row) {
      for (int64_t i = 0; i < row_length; ++i)
        sums[i] += rows.shares[row] * pixels[(rows.first + row) * row_length + i];
    }
    for (int64_t i = 0; i < to.width * channels; ++i) {
      const Coverage& column = columns[i / channels];
      int64_t sum = from.area() / 2;
      for (int64_t x = 0; x < std::ssize(column.shares); ++x)
        sum += int64_t{column.shares[x]} * sums[(column.first + x) * channels + i % channels];
      planes[i % channels * to.area() + y * to.width + i / channels] =
          static_cast<uint8_t>(sum / from.area());
    }
  }
}

Size2d image_size(const fs::path& path, std::string_view contents) {
  // That of a PNG of one bit a pixel, deflated as far as can be.
  constexpr int64_t most_pixels_per_byte = 8 * 1032;
  int width = 0, height = 0, stored_channels = 0;
  if (stbi_info_from_memory(reinterpret_cast<const stbi_uc*>(contents.data()),
                            static_cast<int>(contents.size()), &width, &height, &stored_channels) == 0) {
    refuse_web_page(path, contents);
    throw InputError(
        path, contents.empty() ? " is empty" : " is not a PNG, JPEG or BMP image, or its header is damaged");
  }
  const Size2d size(std::abs(int64_t{height}), width);
  if (std::max(size.height, size.width) > max_image_side)
    throw InputError(path, " is ", size, ", but a side may have at most ", max_image_side, " pixels");
  if (size.area() < 1 || size.area() > most_pixels_per_byte * std::ssize(contents))
    throw InputError(path, " is cut short or damaged: its ", contents.size(), " bytes cannot hold ", size,
                     " pixels");
  return size;
}

Size2d decode_image(const fs::path& path, std::string_view contents, int64_t channels, Size2d size,
                    uint8_t* planes) {
  if (channels != 1 && channels != 3)
    throw InputError("an image file gives 1 channel or 3, but ", channels, " are needed");
  const Size2d own = image_size(path, contents);
  ImageBytes source{contents};
  int width = 0, height = 0, stored_channels = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&ImageBytes::callbacks, &source, &width, &height, &stored_channels,
                               static_cast<int>(channels)),
      stbi_image_free);
  if (!pixels || source.ran_out || Size2d(height, width) != own)
    throw InputError(path, " is cut short or damaged");
  resize_image(pixels.get(), own, channels, planes, size);
  return own;
}

Tensor read_image(const fs::path& path, int64_t channels, Size2d size) {
  Tensor image = Tensor::empty({channels, size.height, size.width}, {DType::u8});
  decode_image(path, read_text_file(path, max_image_file_bytes), channels, size,
               image.mutable_data<uint8_t>());
  return image;
}

}  // namespace mantissa::data
