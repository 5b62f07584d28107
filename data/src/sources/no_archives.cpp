#include "sources/archives.h"

#include "mantissa/core/error.h"

namespace mantissa::data {

void read_archive(const std::filesystem::path& path, const std::function<void(ArchiveMember)>& /*visit*/) {
  throw InputError("this build has MANTISSA_ARCHIVES off; unpack ", path, " yourself, and give the folder");
}

void read_archive(const std::string& name, std::string_view /*contents*/,
                  const std::function<void(ArchiveMember)>& visit) {
  read_archive(name, visit);
}

}  // namespace mantissa::data
