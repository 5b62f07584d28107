#include "mantissa/core/error.h"
#include "mantissa/data/download.h"

namespace mantissa::data {

void download_and_unpack(const RemoteArchive& archive, const std::filesystem::path& folder,
                         const DownloadProgress& /*progress*/) {
  throw InputError("this build has MANTISSA_DOWNLOADS off; fetch ", archive.url,
                   " yourself and unpack it for ", folder);
}

}  // namespace mantissa::data
