#include "mantissa/core/error.h"
#include "mantissa/data/download.h"

namespace mantissa::data {

void download_and_unpack(const RemoteFile& archive, const std::filesystem::path& folder,
                         const DownloadProgress& /*progress*/) {
  throw InputError("this build has MANTISSA_DOWNLOADS off; fetch ", without_passwords(archive.url),
                   " yourself and unpack it for ", folder);
}

void download_file(const RemoteFile& file, const std::filesystem::path& path,
                   const DownloadProgress& /*progress*/) {
  throw InputError("this build has MANTISSA_DOWNLOADS off; fetch ", without_passwords(file.url),
                   " yourself and save it as ", path);
}

}  // namespace mantissa::data
