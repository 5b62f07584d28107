#pragma once

#include <filesystem>
#include <functional>
#include <string>

// The only code in the library that uses the network.

namespace mantissa::data {

struct RemoteArchive {
  std::string url;
  std::string md5;
  int64_t bytes = 0;  ///< A longer answer is refused.
};

/// Called now and then with the bytes received and expected. It must not throw.
using DownloadProgress = std::function<void(int64_t received, int64_t total)>;

/// Fetches a gzipped tar archive, checks it, and only then puts its regular files straight into `folder`,
/// without their own folders. Each file appears whole or not at all.
void download_and_unpack(const RemoteArchive& archive, const std::filesystem::path& folder,
                         const DownloadProgress& progress = {});

inline constexpr const char* cifar10_url = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz";

/// Puts CIFAR-10 where load_cifar10(folder) looks, unless it is there already. `url` may be any copy of the
/// archive.
void download_cifar10(const std::filesystem::path& folder, const std::string& url = cifar10_url,
                      const DownloadProgress& progress = {});

}  // namespace mantissa::data
