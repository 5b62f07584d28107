#include "mantissa/data/image_file.h"

#include <stb/stb_image_write.h>

#include "support/checks.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// One row of two pixels.
std::filesystem::path write_png(const TemporaryFolder& folder, const std::vector<uint8_t>& pixels) {
  std::filesystem::path path = folder.path() / "image.png";
  stbi_write_png(path.c_str(), 2, 1, static_cast<int>(pixels.size() / 2), pixels.data(), 0);
  return path;
}

}  // namespace

TEST_CASE("grey, RGB and RGBA files all give the channels that are asked for") {
  const TemporaryFolder folder;
  for (const std::vector<uint8_t>& pixels :
       {std::vector<uint8_t>{10, 200}, {10, 10, 10, 200, 200, 200}, {10, 10, 10, 255, 200, 200, 200, 255}}) {
    CHECK(data::read_image(write_png(folder, pixels), 3, {1, 2}).to_vector() ==
          Floats{10, 200, 10, 200, 10, 200});
    CHECK(data::read_image(write_png(folder, pixels), 1, {1, 2}).to_vector() == Floats{10, 200});
  }
}

TEST_CASE("an image of another size is averaged over areas") {
  const TemporaryFolder folder;
  CHECK(data::read_image(write_png(folder, {10, 200}), 1, {2, 3}).to_vector() ==
        Floats{10, 105, 200, 10, 105, 200});
}

TEST_CASE("a JPEG or BMP file is read whole, or refused if it is cut") {
  const TemporaryFolder folder;
  const std::vector<uint8_t> pixels = randint(0, 256, {32, 32, 3}, {DType::u8}).to_vector<uint8_t>();
  stbi_write_jpg((folder.path() / "a.jpg").c_str(), 32, 32, 3, pixels.data(), 90);
  stbi_write_bmp((folder.path() / "a.bmp").c_str(), 32, 32, 3, pixels.data());
  for (const auto& path : {folder.path() / "a.jpg", folder.path() / "a.bmp"}) {
    CHECK(data::read_image(path, 3, 32).shape() == Shape{3, 32, 32});
    std::filesystem::resize_file(path, std::filesystem::file_size(path) - 200);
    check_error<InputError>([&] { data::read_image(path, 3, 32); }, "is cut short or damaged");
  }
}

TEST_CASE("a file that is no whole image is named") {
  const TemporaryFolder folder;
  const auto path = write_png(folder, {10, 200});
  std::filesystem::resize_file(path, 45);
  check_error<InputError>([&] { data::read_image(path, 3, 8); }, "image.png is cut short or damaged");
  check_error<InputError>([&] { data::read_image(folder.write("notes.png", "words"), 3, 8); },
                          "notes.png is not a PNG, JPEG or BMP image");
}
