#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace mantissa {

namespace detail {
struct CloseFile {
  void operator()(std::FILE* file) const;
};
}  // namespace detail

/// A file opened for reading. Every failure is an InputError that names it.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  int64_t size() const { return size_; }
  /// Reads exactly `bytes`.
  void read(void* destination, int64_t bytes);
  std::string read_text(int64_t bytes);
  void skip(int64_t bytes);

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, detail::CloseFile> file_;
  int64_t size_ = 0;
};

/// Writes a file whole or not at all: whatever was at `path` stays there until commit() has succeeded.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(const void* source, int64_t bytes);
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  std::unique_ptr<std::FILE, detail::CloseFile> file_;
};

/// Throws an InputError for a file larger than `max_bytes`.
std::string read_text_file(const std::filesystem::path& path, int64_t max_bytes);
void write_text_file(const std::filesystem::path& path, std::string_view text);
/// Creates the folder and its parents, or throws an InputError.
void create_folder(const std::filesystem::path& path);

}  // namespace mantissa
