#pragma once

#include "sources/gzip_file.h"

namespace mantissa::data {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// Reads a UTF-8 file, gzipped or not, exactly as it is but for a byte-order mark. A file that is empty or is
/// no such text is an InputError.
class PieceReader {
 public:
  explicit PieceReader(const std::filesystem::path& path) : file_(path) {}

  /// Whole characters, which last until the next call. Empty at the end.
  std::string_view next();

 private:
  void check_start();
  [[noreturn]] void refuse(size_t place, std::string_view cause) const;

  GzipFile file_;
  std::string buffer_;
  size_t given_ = 0;  ///< The buffer's bytes after these are the start of a character.
  int64_t lines_before_ = 0;
  bool has_begun_ = false;
};

}  // namespace mantissa::data
