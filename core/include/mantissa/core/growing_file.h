#pragma once

#include <filesystem>
#include <string_view>

#include "mantissa/core/messages.h"

namespace mantissa {

/// A file that one process at a time appends to. The system releases it however that process ends.
class GrowingFile {
 public:
  /// Creates it if need be. One that is taken is an InputError, which names its folder and the
  /// option that chose it.
  GrowingFile(std::filesystem::path path, OptionName place);
  ~GrowingFile();
  GrowingFile(const GrowingFile&) = delete;
  GrowingFile& operator=(const GrowingFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const;
  void keep_first(int64_t bytes) const;
  /// All of it, or on a full disk none.
  void append(std::string_view text) const;
  void sync() const;

 private:
  [[noreturn]] void fail(int cause) const;

  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace mantissa
