#include "images/picture.h"

#include <array>
#include <cstring>
#include <future>
#include <mutex>

#include "sources/file_checks.h"
#include "sources/memory_file.h"

#include "mantissa/data/limits.h"
#include "mantissa/ops/runtime.h"

namespace mantissa::data {
namespace {

using namespace magick;
using namespace std::string_view_literals;

/// GraphicsMagick also reads formats that run programs or open other files, so it is told which one this is.
std::string format_of(const std::filesystem::path& path, std::string_view contents) {
  constexpr std::array<std::pair<std::string_view, const char*>, 12> signatures{{{"\xFF\xD8\xFF", "JPEG"},
                                                                                 {"\x89PNG", "PNG"},
                                                                                 {"BM", "BMP"},
                                                                                 {"RIFF", "WEBP"},
                                                                                 {"GIF8", "GIF"},
                                                                                 {"II*\0"sv, "TIFF"},
                                                                                 {"MM\0*"sv, "TIFF"},
                                                                                 {"II+\0"sv, "BIGTIFF"},
                                                                                 {"P2", "PNM"},
                                                                                 {"P3", "PNM"},
                                                                                 {"P5", "PNM"},
                                                                                 {"P6", "PNM"}}};
  for (const auto& [signature, format] : signatures) {
    if (contents.starts_with(signature)) return format;
  }
  refuse_web_page(path, contents);
  throw InputError(
      path, contents.empty() ? " is empty" : " is not a JPEG, PNG, WebP, TIFF, BMP, GIF, PGM or PPM image");
}

/// The EXIF chunk of a PNG or WebP file, which GraphicsMagick ignores.
std::string_view exif_chunk(std::string_view file, bool is_png) {
  for (size_t start = is_png ? 8 : 12; start + 8 <= file.size();) {
    uint32_t stored = 0;
    std::memcpy(&stored, &file[start + (is_png ? 0 : 4)], sizeof stored);
    const size_t length = is_png ? __builtin_bswap32(stored) : stored;
    if (file.substr(start + (is_png ? 4 : 0), 4) == (is_png ? "eXIf" : "EXIF"))
      return file.substr(start + 8, length);
    start += 8 + length + (is_png ? 4 : length % 2);
  }
  return {};
}

std::string take_text(char* text) {
  const std::unique_ptr<void, unsigned (*)(void*)> owner(text, MANTISSA_MAGICK(MagickRelinquishMemory));
  return text != nullptr ? text : "";
}

void prepare_thread() {
  static std::once_flag started;
  const auto set_limit = MANTISSA_MAGICK(MagickSetResourceLimit);
  std::call_once(started, [&] {
    MANTISSA_MAGICK(InitializeMagickEx)(nullptr, leave_signals_alone, nullptr);
    for (const int side : {width_limit, height_limit}) set_limit(side, max_image_side);
    // The first wand makes a global lock, with nothing to stop two threads from each making their own.
    MANTISSA_MAGICK(DestroyMagickWand)(MANTISSA_MAGICK(NewMagickWand)());
  });
  set_limit(thread_limit, 1);
}

}  // namespace

void for_each_picture(int64_t count, const std::function<void(int64_t)>& work) {
  std::vector<std::future<void>> parts;
  for (int64_t part = 0, threads = std::min<int64_t>(count, num_threads()); part < threads; ++part) {
    parts.push_back(std::async(std::launch::async, [&, part, threads] {
      prepare_thread();
      for (int64_t index = count * part / threads; index < count * (part + 1) / threads; ++index) work(index);
    }));
  }
  for (std::future<void>& part : parts) part.get();
}

Picture::Picture(const std::filesystem::path& path, std::string_view contents)
    : path_(path),
      contents_(contents),
      format_(format_of(path, contents)),
      wand_(MANTISSA_MAGICK(NewMagickWand)(), MANTISSA_MAGICK(DestroyMagickWand)) {}

Picture::Picture(const std::filesystem::path& path, std::string_view contents, int64_t least_side)
    : Picture(path, contents) {
  // Asked for a size, the decoder would also enlarge a small image. For a small file, decoding is quicker
  // than reading the size first.
  if (is_jpeg() && contents.size() > 8192) {
    const Size2d stored = size_in_file(path, contents);
    was_shrunk_ = std::min(stored.height, stored.width) >= 2 * least_side;
    if (was_shrunk_) MANTISSA_MAGICK(MagickSetSize)(wand_.get(), least_side, least_side);
  }
  MANTISSA_MAGICK(MagickSetFilename)(wand_.get(), concat(format_, ":[0]").c_str());
  check(MANTISSA_MAGICK(MagickReadImageBlob)(wand_.get(), contents.data(), contents.size()));
  const int turn = orientation();
  if (format_ == "TIFF") refuse_unusual_tiff();
  was_rotated_ = turn > 1;
  if (was_rotated_) check(MANTISSA_MAGICK(MagickAutoOrientImage)(wand_.get(), turn));
  if (MANTISSA_MAGICK(MagickGetImageColorspace)(wand_.get()) != rgb_colours)
    check(MANTISSA_MAGICK(MagickSetImageColorspace)(wand_.get(), rgb_colours));
}

Size2d Picture::size_in_file(const std::filesystem::path& path, std::string_view contents) {
  const Picture header(path, contents);
  const MemoryFile file(contents);
  header.check(MANTISSA_MAGICK(MagickPingImage)(header.wand_.get(),
                                                concat(header.format_, ":", file.path(), "[0]").c_str()));
  const Size2d stored = header.size();
  return header.orientation() >= 5 ? Size2d(stored.width, stored.height) : stored;
}

int Picture::tag_in(std::string_view exif, const char* name) const {
  if (exif.empty()) return 0;
  const std::string profile = concat(exif.starts_with("Exif") ? "" : "Exif\0\0"sv, exif);
  MANTISSA_MAGICK(MagickSetImageProfile)(wand_.get(), "EXIF", profile.data(), profile.size());
  const std::string value =
      take_text(MANTISSA_MAGICK(MagickGetImageAttribute)(wand_.get(), concat("EXIF:", name).c_str()));
  return static_cast<int>(std::strtol(value.c_str(), nullptr, 10));
}

int Picture::orientation() const {
  if (format_ != "PNG" && format_ != "WEBP") return MANTISSA_MAGICK(MagickGetImageOrientation)(wand_.get());
  const int turn = tag_in(exif_chunk(contents_, format_ == "PNG"), "Orientation");
  return turn <= 8 ? turn : 0;
}

/// GraphicsMagick would silently clip 32-bit channels, and read Lab colours as RGB. A TIFF's tags can be read
/// as EXIF.
void Picture::refuse_unusual_tiff() const {
  constexpr int first_lab_kind = 8;
  if (const int bits = tag_in(contents_, "BitsPerSample"); bits > 16)
    throw InputError(path_, " has ", bits, " bits a channel, whose range is not known; save it with 8 or 16");
  if (tag_in(contents_, "PhotometricInterpretation") >= first_lab_kind)
    throw InputError(path_, " is neither RGB, CMYK nor grey; save it as one of those");
}

void Picture::check(unsigned succeeded) const {
  int severity = 0;
  std::string cause = take_text(MANTISSA_MAGICK(MagickGetException)(wand_.get(), &severity));
  // Most warnings are of stray bytes or odd metadata, but libjpeg also only warns when it fills in a file's
  // missing data.
  const std::string words = lower_case(cause);
  const auto says = [&](const char* part) { return words.find(part) != std::string::npos; };
  const bool lacks_pixels = says("premature end") || (says("corrupt jpeg") && !says("extraneous bytes"));
  if (succeeded != 0 && severity < least_error && !lacks_pixels) return;
  if (says("limit") || says("invalid ihdr"))
    throw InputError(path_, " is too large, or its header is damaged: a side may have at most ",
                     max_image_side, " pixels");
  if (format_ == "WEBP" && contents_.substr(0, 100).find("ANIM") != std::string::npos)
    throw InputError(path_, " is an animated WebP; save one frame of it");
  cause = cause.substr(0, cause.find(" ("));
  throw InputError(path_, " is cut short or damaged (", cause, ")");
}

Size2d Picture::size() const {
  return {static_cast<int64_t>(MANTISSA_MAGICK(MagickGetImageHeight)(wand_.get())),
          static_cast<int64_t>(MANTISSA_MAGICK(MagickGetImageWidth)(wand_.get()))};
}

int64_t Picture::depth() const {
  // Finding the depth takes a pass over the pixels, so it is done only if the file can hold more than 8 bits.
  const bool may_be_deep = format_ == "TIFF" ? tag_in(contents_, "BitsPerSample") > 8
                                             : format_ == "PNG" || format_ == "PNM" || format_ == "BIGTIFF";
  if (!may_be_deep) return 8;
  return static_cast<int64_t>(MANTISSA_MAGICK(MagickGetImageDepth)(wand_.get()));
}

bool Picture::has_alpha() const { return MANTISSA_MAGICK(MagickGetImageMatte)(wand_.get()) != 0; }

std::vector<uint16_t> Picture::pixels(const std::string& channels) const {
  const Size2d own = size();
  std::vector<uint16_t> values(own.area() * channels.size());
  check(MANTISSA_MAGICK(MagickGetImagePixels)(wand_.get(), 0, 0, own.width, own.height, channels.c_str(),
                                              as_16_bits, values.data()));
  return values;
}

void Picture::replace_with_opaque(std::vector<uint16_t> rgb) {
  const Size2d own = size();
  MANTISSA_MAGICK(MagickSetImageMatte)(wand_.get(), 0);
  check(MANTISSA_MAGICK(MagickSetImagePixels)(wand_.get(), 0, 0, own.width, own.height, "RGB", as_16_bits,
                                              rgb.data()));
}

void Picture::resize(Size2d size) {
  check(MANTISSA_MAGICK(MagickScaleImage)(wand_.get(), size.width, size.height));
}

}  // namespace mantissa::data
