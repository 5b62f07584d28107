#include "mantissa/data/image_file.h"

#include <stb/stb_image.h>

#include <algorithm>
#include <cstring>

#include "mantissa/core/error.h"
#include "mantissa/core/file.h"
#include "mantissa/core/view.h"
#include "mantissa/ops/elementwise.h"
#include "mantissa/ops/matmul.h"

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

/// [height, width, channels].
Tensor decode(const std::filesystem::path& path, int channels) {
  const std::string file = read_text_file(path, int64_t{1} << 30);
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const auto length = static_cast<int>(file.size());
  int width = 0, height = 0, stored_channels = 0;
  if (stbi_info_from_memory(bytes, length, &width, &height, &stored_channels) == 0)
    throw InputError(path, " is not a PNG, JPEG or BMP image");
  if (std::max(width, std::abs(height)) > max_image_side)
    throw InputError(path, " is ", Size2d(height, width), ", but a side may have at most ", max_image_side,
                     " pixels");
  ImageBytes source{file};
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&ImageBytes::callbacks, &source, &width, &height, &stored_channels, channels),
      stbi_image_free);
  if (!pixels || source.ran_out || width == 0 || height == 0)
    throw InputError(path, " is cut short or damaged");
  Tensor image = Tensor::empty({height, width, channels}, {DType::u8});
  std::memcpy(image.mutable_bytes(), pixels.get(), image.numel());
  return image;
}

/// [to, from]: how much of each new pixel an old one covers.
Tensor coverage(int64_t from, int64_t to) {
  std::vector<float> shares;
  for (int64_t row = 0; row < to; ++row) {
    for (int64_t column = 0; column < from; ++column) {
      const int64_t overlap =
          std::min((row + 1) * from, (column + 1) * to) - std::max(row * from, column * to);
      shares.push_back(static_cast<float>(std::max<int64_t>(overlap, 0)) / static_cast<float>(from));
    }
  }
  return Tensor::from(shares, {to, from});
}

}  // namespace

Tensor read_image(const std::filesystem::path& path, int64_t channels, Size2d size) {
  if (channels != 1 && channels != 3)
    throw InputError("an image file gives 1 channel or 3, but ", channels, " are needed");
  Tensor image = view::permute(decode(path, static_cast<int>(channels)), {2, 0, 1});
  if (Size2d(image.size(1), image.size(2)) == size) return image;
  const Tensor lower = ops::matmul(coverage(image.size(1), size.height), image, DType::f32);
  const Tensor means =
      ops::matmul(lower, view::transpose(coverage(image.size(2), size.width), 0, 1), DType::f32);
  return ops::map(ops::Formula::add, DType::u8, means, ops::real_scalar(0.5, Device::cpu));
}

}  // namespace mantissa::data
