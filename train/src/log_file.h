#pragma once

#include <filesystem>
#include <string_view>

namespace mantissa::train {

/// A file that one process at a time appends to. The system releases it however that process ends.
class LogFile {
 public:
  /// Creates it if need be. One that is taken is an InputError, which names its folder.
  explicit LogFile(std::filesystem::path path);
  ~LogFile();
  LogFile(const LogFile&) = delete;
  LogFile& operator=(const LogFile&) = delete;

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

}  // namespace mantissa::train
