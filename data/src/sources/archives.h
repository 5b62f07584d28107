#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace mantissa::data {

struct ArchiveMember {
  std::filesystem::path name;
  std::string contents;                ///< Empty for a link.
  std::filesystem::path same_as = {};  ///< The member that a link stands for.
};

/// Calls `visit` with each member but the folders, of a zip, 7z or tar file, compressed or not. One that is
/// damaged or unpacks to over max_archive_bytes is an InputError, which may come after the last call.
void read_archive(const std::filesystem::path& path, const std::function<void(ArchiveMember)>& visit);

/// The same for a gzipped tar file whose checksum is known to be right. Messages call it `name`.
void read_archive(const std::string& name, std::string_view contents,
                  const std::function<void(ArchiveMember)>& visit);

}  // namespace mantissa::data
