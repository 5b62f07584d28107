#pragma once

#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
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
/// Whether anything has this name, a broken link included.
bool is_taken(const std::filesystem::path& path);
/// Up to `bytes` from the start, to tell what kind of file it is. Empty if it is no file that can be read.
std::string read_start(const std::filesystem::path& path, int64_t bytes);
bool has_contents(const std::filesystem::path& path, std::string_view contents);
/// Whether the file is one of `others`, under any name.
bool is_among(const std::filesystem::path& file, std::span<const std::filesystem::path> others);
/// The rule for every file that a command writes. Throws an InputError if `file` is one of the `inputs`, or
/// is there and not `is_ours`.
void require_replaceable(const std::filesystem::path& file, bool is_ours,
                         std::span<const std::filesystem::path> inputs);
/// Creates the folder and its parents, or throws an InputError.
void create_folder(const std::filesystem::path& path);

struct NamedFile {
  std::filesystem::path path;  ///< For messages.
  std::string contents;
};

/// Gives the small files that come with a model, such as its config.json, or nothing for one that it lacks.
using FileSource = std::function<std::optional<NamedFile>(const std::string& name)>;
FileSource files_in(const std::filesystem::path& folder);

}  // namespace mantissa
