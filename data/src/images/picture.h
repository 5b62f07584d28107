#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "images/magick.h"

#include "mantissa/ops/window.h"

namespace mantissa::data {

/// Calls `work` with each index below `count`, on threads that may make Pictures. GraphicsMagick
/// changes the OpenMP settings of a thread that uses it, so none of them is the caller's. Of several
/// faults, it throws the first.
void for_each_picture(int64_t count, const std::function<void(int64_t)>& work);

/// An image file decoded by GraphicsMagick, upright and in RGB. A fault in the file is an InputError that
/// names it.
class Picture {
 public:
  /// A JPEG's decoder may shrink it, to no less than `least_side` each way.
  Picture(const std::filesystem::path& path, std::string_view contents, int64_t least_side);
  /// From the header alone.
  static Size2d size_in_file(const std::filesystem::path& path, std::string_view contents);

  Size2d size() const;
  bool is_jpeg() const { return format_ == "JPEG"; }
  /// Whether every decoder gives these very pixels.
  bool is_plain_png() const { return format_ == "PNG" && !was_rotated_ && !has_alpha(); }
  bool was_shrunk() const { return was_shrunk_; }
  /// The bits that a channel needs.
  int64_t depth() const;
  bool has_alpha() const;
  /// Interleaved. Each letter of `channels` is R, G, B, A, or I for grey.
  std::vector<uint16_t> pixels(const std::string& channels) const;

  void replace_with_opaque(std::vector<uint16_t> rgb);
  /// Resizes it by area averaging.
  void resize(Size2d size);

 private:
  Picture(const std::filesystem::path& path, std::string_view contents);

  /// The first number under that name, or 0.
  int tag_in(std::string_view exif, const char* name) const;
  void refuse_unusual_tiff() const;
  /// As EXIF numbers it.
  int orientation() const;
  void check(unsigned succeeded) const;

  const std::filesystem::path& path_;
  std::string_view contents_;
  std::string format_;
  std::unique_ptr<magick::Wand, unsigned (*)(magick::Wand*)> wand_;
  bool was_shrunk_ = false, was_rotated_ = false;
};

}  // namespace mantissa::data
