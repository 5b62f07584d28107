#include "sources/file_tree.h"

#include <algorithm>
#include <set>

#include "sources/archives.h"
#include "sources/file_checks.h"

namespace mantissa::data {
namespace {

constexpr int most_search_levels = 5;
constexpr size_t most_searched_folders = 4000;
constexpr int most_member_levels = 64;

bool is_hidden(const fs::path& name) { return name.native().starts_with('.') || name == "__MACOSX"; }

/// Normalises a path, so that each file has one key.
std::string key_of(const fs::path& path) { return (path / "").lexically_normal(); }

}  // namespace

FileTree::FileTree(const fs::path& path) {
  fs::path existing = path;
  while (!is_present(existing) && existing.has_relative_path()) existing = existing.parent_path();
  if (!is_file(existing)) return;
  archive_ = existing;
  folders_.try_emplace(key_of(existing));
  std::vector<ArchiveMember> links;
  read_archive(existing, [&](ArchiveMember read) {
    read.same_as.empty()
        ? add_member(read.name, std::make_shared<const std::string>(std::move(read.contents)))
        : links.push_back(std::move(read));
  });
  // A broken link becomes an empty file, which a reader that needs it will report.
  for (const ArchiveMember& link : links) {
    const auto original = members_.find(key_of(existing / link.same_as.relative_path()));
    add_member(link.name,
               original != members_.end() ? original->second : std::make_shared<const std::string>());
  }
}

void FileTree::add_member(const fs::path& name, Contents contents) {
  const fs::path inside = name.lexically_normal().relative_path();
  if (std::any_of(inside.begin(), inside.end(), is_hidden)) return;
  if (std::distance(inside.begin(), inside.end()) > most_member_levels)
    throw InputError(*archive_, " has folders over ", most_member_levels, " deep");
  fs::path path = *archive_;
  for (auto part = inside.begin(); part != inside.end() && !part->empty(); path /= *part++)
    folders_[key_of(path)][*part] |= std::next(part) != inside.end();
  members_[key_of(path)] = std::move(contents);
}

bool FileTree::is_file(const fs::path& path) const {
  std::error_code ignored;
  return archive_ ? members_.contains(key_of(path)) : fs::is_regular_file(path, ignored);
}

bool FileTree::is_folder(const fs::path& path) const {
  std::error_code ignored;
  return archive_ ? folders_.contains(key_of(path)) : fs::is_directory(path, ignored);
}

std::vector<FileTree::Entry> FileTree::list(const fs::path& folder) const {
  std::map<std::string, bool> names;
  if (archive_ && is_folder(folder)) names = folders_.at(key_of(folder));
  if (!archive_) {
    std::error_code error, ignored;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
      names[entry->path().filename()] = entry->is_directory(ignored);
    if (error) throw InputError("cannot read the folder ", folder, ": ", error.message());
  }
  std::vector<Entry> entries;
  for (const auto& [name, has_entries] : names) {
    if (!is_hidden(name)) entries.push_back({folder / name, has_entries});
  }
  return entries;
}

std::vector<fs::path> FileTree::files_below(const fs::path& folder,
                                            const std::vector<fs::path>& above) const {
  std::set<fs::path> visited;
  const auto is_new = [&](const fs::path& path) {
    return archive_ || visited.insert(fs::canonical(path)).second;
  };
  std::ranges::for_each(above, is_new);
  std::vector<fs::path> files;
  const std::function<void(const fs::path&)> gather = [&](const fs::path& inner) {
    if (!is_new(inner)) return;
    for (const Entry& entry : list(inner)) entry.is_folder ? gather(entry.path) : files.push_back(entry.path);
  };
  gather(folder);
  return files;
}

const std::string& FileTree::member(const fs::path& file) const {
  const auto found = members_.find(key_of(file));
  if (found == members_.end()) throw InputError(file, " is missing");
  return *found->second;
}

int64_t FileTree::size(const fs::path& file) const {
  return archive_ ? std::ssize(member(file)) : InputFile(file).size();
}

std::string FileTree::read(const fs::path& file, int64_t max_bytes) const {
  if (!archive_) return read_text_file(file, max_bytes);
  if (size(file) > max_bytes)
    throw InputError(file, " has ", size(file), " bytes, and the limit is ", max_bytes);
  return member(file);
}

GzipFile FileTree::open(const fs::path& file) const {
  return archive_ ? GzipFile(file, member(file)) : GzipFile(file);
}

std::vector<fs::path> FileTree::search(const fs::path& root,
                                       const std::function<bool(const fs::path&)>& matches) const {
  std::vector<fs::path> level{root}, found;
  size_t searched = 0;
  for (int depth = 0; depth < most_search_levels && found.empty(); ++depth) {
    std::vector<fs::path> next;
    for (const fs::path& folder : level) {
      // What the user named must be readable, but not all that lies beside the data.
      if (depth > 0 && !archive_ && access(folder.c_str(), R_OK | X_OK) != 0) continue;
      if (matches(folder)) found.push_back(folder);
      if (!found.empty()) continue;
      for (const Entry& entry : list(folder)) {
        if (entry.is_folder && ++searched <= most_searched_folders) next.push_back(entry.path);
      }
    }
    level = std::move(next);
  }
  return found;
}

std::optional<fs::path> only_archive_in(const fs::path& folder) {
  std::vector<fs::path> archives;
  for (const auto& [path, is_folder] : FileTree().list(folder)) {
    const std::string ending = lower_case(path.extension());
    if (!is_folder && (ending == ".zip" || ending == ".7z" || ending == ".tar" || ending == ".tgz" ||
                       lower_case(path.stem().extension()) == ".tar"))
      archives.push_back(path);
  }
  return archives.size() == 1 ? std::optional(archives[0]) : std::nullopt;
}

}  // namespace mantissa::data
