#include "mantissa/data/image_file.h"

#include <stb/stb_image_write.h>
#include <zlib.h>

#include <map>

#include "support/checks.h"

#include "mantissa/core/file.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {

/// Of one row.
std::filesystem::path write_png(const TemporaryFolder& folder, const std::vector<uint8_t>& pixels,
                                int width = 2) {
  std::filesystem::path path = folder.path() / "image.png";
  stbi_write_png(path.c_str(), width, 1, static_cast<int>(pixels.size()) / width, pixels.data(), 0);
  return path;
}

using namespace std::string_literals;

std::string little_endian(std::initializer_list<uint32_t> words) {
  return {reinterpret_cast<const char*>(words.begin()), 4 * words.size()};
}

/// A TIFF directory of 32-bit values, as EXIF also is.
std::string tiff_with(const std::map<uint16_t, uint32_t>& tags, const std::string& pixels = "") {
  std::string file = "II*\0"s + little_endian({static_cast<uint32_t>(8 + pixels.size())}) + pixels +
                     static_cast<char>(tags.size()) + '\0';
  for (const auto& [tag, value] : tags) file += little_endian({3U << 16 | tag, 1, value});
  return file + little_endian({0});
}

std::string png_chunk(const std::string& named) {
  const auto sum =
      static_cast<uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(named.data()), named.size()));
  return little_endian({__builtin_bswap32(named.size() - 4)}) + named +
         little_endian({__builtin_bswap32(sum)});
}

std::string riff_chunk(const std::string& name, const std::string& data) {
  return name + little_endian({static_cast<uint32_t>(data.size())}) + data +
         std::string(data.size() % 2, '\0');
}

/// Black on the left and white on the right.
std::string jpeg_of(const TemporaryFolder& folder, int width, int height) {
  std::vector<uint8_t> pixels(static_cast<size_t>(width) * height);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<int>(i % width) < width / 2 ? 0 : 255;
  stbi_write_jpg((folder.path() / "made.jpg").c_str(), width, height, 1, pixels.data(), 100);
  return read_text_file(folder.path() / "made.jpg", 1 << 24);
}

}  // namespace

TEST_SUITE_BEGIN("pictures");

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
                          "notes.png is not a JPEG, PNG");
}

TEST_CASE("a picture is upright in every format, whatever its file is named") {
  const TemporaryFolder folder;
  constexpr uint16_t orientation = 274, turned_left = 6;
  const std::string exif = tiff_with({{orientation, turned_left}});
  const std::string segment = "\xFF\xE1\0"s + static_cast<char>(exif.size() + 8) + "Exif\0\0"s + exif;
  const std::string lossless =
      "\x2F\x01\x00\x00\x00\x0F\x30\xFF\xF3\x3F\xFF\xF3\x1F\x78\xA8\x40\x44\xFF\x03\x00"s;
  const std::vector<std::string> files{
      jpeg_of(folder, 32, 16).insert(2, segment), jpeg_of(folder, 2048, 1024).insert(2, segment),
      read_text_file(write_png(folder, {0, 255}), 1000).insert(33, png_chunk("eXIf" + exif)),
      tiff_with({{256, 2}, {257, 1}, {258, 8}, {262, 1}, {273, 8}, {orientation, turned_left}, {279, 2}},
                "\0\xFF"s),
      riff_chunk("RIFF", "WEBP" + riff_chunk("VP8X", "\x08\0\0\0\1\0\0\0\0\0"s) +
                             riff_chunk("VP8L", lossless) + riff_chunk("EXIF", exif))};
  for (const std::string& file : files)
    CHECK(data::read_image(folder.write("any.jpg", file), 1, {2, 2}).to_vector() == Floats{0, 0, 255, 255});
}

TEST_CASE("stray bytes in a JPEG, and a BMP with bit fields, are no damage") {
  const TemporaryFolder folder;
  std::string jpeg = jpeg_of(folder, 32, 16);
  jpeg.insert(jpeg.size() - 2, "some stray bytes at the end");
  // As Paint.NET writes one: a version 5 header, and then the masks again.
  const std::string masks = little_endian({0xFF0000, 0xFF00, 0xFF});
  const std::string bmp = "BM" + little_endian({158, 0, 150, 124, 2, 1, 32U << 16 | 1, 3, 8, 0, 0, 0, 0}) +
                          masks + little_endian({0xFF000000}) + "BGRs" + std::string(64, '\0') + masks +
                          little_endian({0xFF000000, 0xFFFFFFFF});
  for (const std::string& file : {jpeg, bmp})
    CHECK(data::read_image(folder.write("any", file), 1, {1, 2}).to_vector() == Floats{0, 255});
}

TEST_CASE("strokes of any shade stand out from a transparent background") {
  const TemporaryFolder folder;
  for (int shade = 0; shade < 256; shade += 5) {
    const auto level = static_cast<uint8_t>(shade);
    const Floats pixels = data::read_image(write_png(folder, {level, 255, level, 0}), 1, {1, 2}).to_vector();
    CHECK(pixels[0] == shade);
    CHECK(pixels[1] == (shade < 195 ? 255 : 0));
  }
  const Floats mixed =
      data::read_image(write_png(folder, {0, 255, 128, 255, 255, 255, 0, 0}, 4), 1, {1, 4}).to_vector();
  CHECK(mixed == Floats{0, 128, 255, 192});
}

TEST_CASE("a TIFF whose levels have no known range is refused") {
  const TemporaryFolder folder;
  const std::string file =
      tiff_with({{256, 1}, {257, 1}, {258, 32}, {262, 1}, {273, 8}, {279, 4}}, little_endian({200}));
  check_error<InputError>([&] { data::read_image(folder.write("a.tif", file), 1, 1); },
                          "has 32 bits a channel");
}

TEST_CASE("16-bit levels are rounded, with a note") {
  const TemporaryFolder folder;
  const auto path = folder.write("deep.pgm", "P5 2 1 65535\n\x04\x06\x04\xF6");
  const std::string note = standard_error_of([&] {
    CHECK(data::read_image(path, 1, {1, 2}).to_vector() == Floats{4, 5});
  });
  CHECK(note.find("from 16 bits a channel to 8") != std::string::npos);
}

TEST_SUITE_END();
