#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

// The only code in the library that uses the network.

namespace mantissa::data {

struct RemoteFile {
  std::string url;
  std::string md5;
  int64_t bytes = 0;                      ///< A longer response is refused.
  std::vector<std::string> mirrors = {};  ///< Tried in turn where `url` fails, or is slow.
};

/// Called periodically with the URL in use, without any password, and the bytes received and expected. It
/// must not throw.
using DownloadProgress = std::function<void(const std::string& url, int64_t received, int64_t total)>;

/// Fetches a gzipped tar archive, checks it, and only then puts its files with contents straight into
/// `folder`, without their own folders. Each file appears whole or not at all, and none replaces another. It
/// reconnects if the connection drops. A partial download stays in the folder, and a later call resumes it.
void download_and_unpack(const RemoteFile& archive, const std::filesystem::path& folder,
                         const DownloadProgress& progress = {});

/// The same for one file, which is kept as it is.
void download_file(const RemoteFile& file, const std::filesystem::path& path,
                   const DownloadProgress& progress = {});

inline constexpr const char* mnist_url = "https://ossci-datasets.s3.amazonaws.com/mnist";
inline constexpr const char* multi30k_url =
    "https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/"
    "raw";
inline constexpr const char* tiny_shakespeare_url =
    "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare";
inline constexpr const char* cifar10_url = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz";

/// Puts CIFAR-10 where load_images(folder) looks, unless it is there already. `url` may be any copy of the
/// archive. The usual one falls back on a mirror.
void download_cifar10(const std::filesystem::path& folder, const std::string& url = cifar10_url,
                      const DownloadProgress& progress = {});

// These fetch each of the set's files that `folder` lacks. `url` may be any folder with copies of them.

void download_mnist(const std::filesystem::path& folder, const std::string& url = mnist_url,
                    const DownloadProgress& progress = {});
/// Its German and English training pairs, and those of test_2016_flickr.
void download_multi30k(const std::filesystem::path& folder, const std::string& url = multi30k_url,
                       const DownloadProgress& progress = {});
/// Its one file, input.txt.
void download_tiny_shakespeare(const std::filesystem::path& folder,
                               const std::string& url = tiny_shakespeare_url,
                               const DownloadProgress& progress = {});

}  // namespace mantissa::data
