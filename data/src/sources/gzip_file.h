#pragma once

#include <unistd.h>
#include <zlib.h>

#include <filesystem>
#include <memory>

#include "sources/file_checks.h"
#include "sources/memory_file.h"

#include "mantissa/core/file.h"

namespace mantissa::data {

/// A file that is inflated as it is read, if it is gzipped.
class GzipFile {
 public:
  explicit GzipFile(const std::filesystem::path& path)
      : path_(path), stored_bytes_(InputFile(path).size()), file_(gzopen(path.c_str(), "rb"), gzclose) {
    if (!file_) fail("cannot be opened");
  }

  /// One that is already in memory.
  GzipFile(std::filesystem::path path, std::string_view contents)
      : path_(std::move(path)),
        stored_bytes_(std::ssize(contents)),
        file_(gzdopen(dup(MemoryFile(contents).descriptor()), "rb"), gzclose) {
    if (!file_) fail("cannot be opened");
  }

  /// Standard input.
  GzipFile() : path_("standard input"), stored_bytes_(0), file_(gzdopen(dup(STDIN_FILENO), "rb"), gzclose) {
    if (!file_) fail("cannot be opened");
  }

  const std::filesystem::path& path() const { return path_; }
  int64_t stored_bytes() const { return stored_bytes_; }
  bool is_gzipped() const { return gzdirect(file_.get()) == 0; }

  /// Gives fewer than `bytes` only at the end.
  size_t read_some(void* destination, size_t bytes) {
    const size_t count = gzfread(destination, 1, bytes, file_.get());
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status != Z_OK) fail(status == Z_BUF_ERROR ? "is cut short" : "is damaged");
    return count;
  }

  void read_exactly(void* destination, size_t bytes) {
    if (read_some(destination, bytes) != bytes) fail("is cut short");
  }

  /// Fails unless that many bytes are left to read.
  void require_more(int64_t bytes) {
    const z_off_t place = gztell(file_.get());
    gzseek(file_.get(), bytes - 1, SEEK_CUR);
    char last = 0;
    read_exactly(&last, 1);
    gzseek(file_.get(), place, SEEK_SET);
  }

  /// Call it on a file that could not be parsed, to report the likeliest cause.
  void refuse_web_page() {
    gzrewind(file_.get());
    std::string start(256, '\0');
    start.resize(read_some(start.data(), start.size()));
    data::refuse_web_page(path_, start);
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError(path_, " ", cause, "; get the file again");
  }

 private:
  std::filesystem::path path_;
  int64_t stored_bytes_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

/// As read_lines() gives them. A file whose lines end with CR alone is refused, or else is one line.
std::vector<std::string> lines_of(GzipFile file, bool allows_lone_returns = false);

}  // namespace mantissa::data
