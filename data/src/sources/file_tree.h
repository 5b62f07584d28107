#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "sources/gzip_file.h"

namespace mantissa::data {

namespace fs = std::filesystem;

/// The files of the disk or of one archive, so that a reader need not know which. A member's path is
/// ARCHIVE/NAME.
class FileTree {
 public:
  struct Entry {
    fs::path path;
    bool is_folder;
  };

  /// The disk.
  FileTree() = default;
  /// The archive, if `path` is one or points into one, and otherwise the disk.
  explicit FileTree(const fs::path& path);

  bool is_archive() const { return archive_.has_value(); }
  bool is_file(const fs::path& path) const;
  bool is_folder(const fs::path& path) const;
  /// Sorted by name, without hidden entries and those that macOS adds to archives.
  std::vector<Entry> list(const fs::path& folder) const;
  /// At any depth, in the order of list(). A link is not followed into one of `above`, or
  /// into a folder twice.
  std::vector<fs::path> files_below(const fs::path& folder, const std::vector<fs::path>& above = {}) const;

  int64_t size(const fs::path& file) const;
  std::string read(const fs::path& file, int64_t max_bytes) const;
  GzipFile open(const fs::path& file) const;

  /// The matching folders nearest to `root`, which may match itself. It gives up after a few levels, or a few
  /// thousand folders.
  std::vector<fs::path> search(const fs::path& root,
                               const std::function<bool(const fs::path&)>& matches) const;

 private:
  /// Shared, as links have the same contents.
  using Contents = std::shared_ptr<const std::string>;

  void add_member(const fs::path& name, Contents contents);
  const std::string& member(const fs::path& file) const;

  std::optional<fs::path> archive_;
  std::unordered_map<std::string, Contents> members_;
  /// Each folder's names, with whether they are folders.
  std::unordered_map<std::string, std::map<std::string, bool>> folders_;
};

/// The archive in `folder` on the disk, judged by file names, if there is exactly one.
std::optional<fs::path> only_archive_in(const fs::path& folder);

}  // namespace mantissa::data
