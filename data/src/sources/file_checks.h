#pragma once

#include <algorithm>
#include <filesystem>

#include "mantissa/core/error.h"

// Checks on files that all the readers make.

namespace mantissa::data {

/// False, rather than an exception, for a path that cannot be examined.
inline bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

inline void refuse_lfs_pointer(const std::filesystem::path& path, std::string_view contents) {
  if (contents.starts_with("version https://git-lfs"))
    throw InputError(path, " is only a Git LFS pointer; fetch the file with git lfs pull");
}

/// A failed download often leaves the server's answer under the file's name.
inline void refuse_web_page(const std::filesystem::path& path, std::string_view contents) {
  const std::string start = lower_case(std::string(
      contents.substr(std::min(contents.find_first_not_of("\xEF\xBB\xBF \t\r\n"), contents.size()), 40)));
  for (const char* markup : {"<!doctype", "<html", "<?xml", "<head"}) {
    if (start.starts_with(markup))
      throw InputError(path, " is not data: it looks like a web page; get the file again");
  }
  refuse_lfs_pointer(path, start);
}

}  // namespace mantissa::data
