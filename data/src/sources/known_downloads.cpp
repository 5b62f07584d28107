#include "sources/file_checks.h"

#include "mantissa/core/text.h"
#include "mantissa/data/download.h"

namespace mantissa::data {
namespace {

struct KnownFile {
  std::string name;
  const char* md5;
  int64_t bytes;
};

/// The server has each file with `suffix` after its name.
void download_missing(std::initializer_list<KnownFile> files, const std::filesystem::path& folder,
                      const std::string& url, const DownloadProgress& progress, const char* suffix = ".gz") {
  for (const auto& [name, md5, bytes] : files) {
    if (is_present(folder / name) || is_present(folder / (name + ".gz"))) continue;
    download_file({concat(url, url.ends_with('/') ? "" : "/", name, suffix), md5, bytes},
                  folder / (name + suffix), progress);
  }
}

}  // namespace

void download_mnist(const std::filesystem::path& folder, const std::string& url,
                    const DownloadProgress& progress) {
  download_missing({{"train-images-idx3-ubyte", "f68b3c2dcbeaaa9fbdd348bbdeb94873", 9'912'422},
                    {"train-labels-idx1-ubyte", "d53e105ee54ea40749a09fcbcd1e9432", 28'881},
                    {"t10k-images-idx3-ubyte", "9fb629c4189551a2d022fa330f9573f3", 1'648'877},
                    {"t10k-labels-idx1-ubyte", "ec29112dd5afa0611ce80d1b7f02629c", 4'542}},
                   folder, url, progress);
}

void download_multi30k(const std::filesystem::path& folder, const std::string& url,
                       const DownloadProgress& progress) {
  download_missing({{"train.de", "81ff90b99829c0cd4b1b587d394afd39", 637'044},
                    {"train.en", "0065d13af80720a55ca8153d126e6627", 568'929},
                    {"test_2016_flickr.de", "efd67d314d98489b716b145475101932", 22'890},
                    {"test_2016_flickr.en", "ff2c0fcb4893a13bd73414306bc250ae", 21'077}},
                   folder, url, progress);
}

void download_tiny_shakespeare(const std::filesystem::path& folder, const std::string& url,
                               const DownloadProgress& progress) {
  download_missing({{"input.txt", "6fb458f1232090904fb40fe944165e91", 1'115'394}}, folder, url, progress, "");
}

}  // namespace mantissa::data
