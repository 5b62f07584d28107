#include "mantissa/data/download.h"

#include <curl/curl.h>
#include <md5.h>

#include <array>
#include <memory>

#include "archives.h"

#include "mantissa/core/error.h"
#include "mantissa/core/file.h"

namespace mantissa::data {
namespace {

struct Transfer {
  const RemoteFile& file;
  const DownloadProgress& progress;
  std::string contents;
};

size_t receive(const char* bytes, size_t /*one*/, size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (static_cast<int64_t>(transfer.contents.size() + count) > transfer.file.bytes) return 0;
  transfer.contents.append(bytes, count);
  if (transfer.progress) transfer.progress(std::ssize(transfer.contents), transfer.file.bytes);
  return count;
}

/// Into memory, so that a failure leaves nothing behind.
std::string fetch(const RemoteFile& file, const DownloadProgress& progress) {
  constexpr long patience_seconds = 60;
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  Transfer transfer{file, progress};
  transfer.contents.reserve(file.bytes);
  std::array<char, CURL_ERROR_SIZE> cause{};
  curl_easy_setopt(curl.get(), CURLOPT_URL, file.url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_CONNECTTIMEOUT, patience_seconds);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_TIME, patience_seconds);
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, cause.data());
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &transfer);
  const CURLcode status = curl_easy_perform(curl.get());
  if (status != CURLE_OK) {
    throw Error("cannot download ", file.url, ": ",
                status == CURLE_WRITE_ERROR ? concat("it is longer than the expected ", file.bytes, " bytes")
                                            : cause.data());
  }
  return std::move(transfer.contents);
}

void verify(const RemoteFile& file, const std::string& contents) {
  std::array<char, MD5_DIGEST_STRING_LENGTH> md5{};
  MD5Data(reinterpret_cast<const uint8_t*>(contents.data()), contents.size(), md5.data());
  if (file.md5 != md5.data()) {
    throw InputError("the ", contents.size(), " bytes from ", file.url, " have the MD5 checksum ", md5.data(),
                     " instead of ", file.md5, ", so they were not kept; try again, or use another copy");
  }
}

/// Makes the folder's parent first, to fail before the long wait, and the folder once there is something for
/// it.
std::string fetch_for(const std::filesystem::path& folder, const RemoteFile& file,
                      const DownloadProgress& progress) {
  create_folder(std::filesystem::absolute(folder).parent_path());
  std::string contents = fetch(file, progress);
  verify(file, contents);
  create_folder(folder);
  return contents;
}

}  // namespace

void download_and_unpack(const RemoteFile& archive, const std::filesystem::path& folder,
                         const DownloadProgress& progress) {
  read_archive(archive.url, fetch_for(folder, archive, progress), [&](const ArchiveMember& member) {
    // Only the last part of a name is used, so no member can reach outside the folder.
    if (!member.contents.empty()) write_text_file(folder / member.name.filename(), member.contents);
  });
}

void download_file(const RemoteFile& file, const std::filesystem::path& path,
                   const DownloadProgress& progress) {
  write_text_file(path, fetch_for(std::filesystem::absolute(path).parent_path(), file, progress));
}

}  // namespace mantissa::data
