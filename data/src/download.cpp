#include "mantissa/data/download.h"

#include <archive.h>
#include <archive_entry.h>
#include <curl/curl.h>
#include <md5.h>

#include <array>
#include <memory>

#include "mantissa/core/error.h"
#include "mantissa/core/file.h"

namespace mantissa::data {
namespace {

struct Transfer {
  const RemoteArchive& archive;
  const DownloadProgress& progress;
  std::string contents;
};

size_t receive(const char* bytes, size_t /*one*/, size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (static_cast<int64_t>(transfer.contents.size() + count) > transfer.archive.bytes) return 0;
  transfer.contents.append(bytes, count);
  if (transfer.progress) transfer.progress(std::ssize(transfer.contents), transfer.archive.bytes);
  return count;
}

/// Into memory, so that a failure leaves nothing behind.
std::string fetch(const RemoteArchive& archive, const DownloadProgress& progress) {
  constexpr long patience_seconds = 60;
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  Transfer transfer{archive, progress};
  transfer.contents.reserve(archive.bytes);
  std::array<char, CURL_ERROR_SIZE> cause{};
  curl_easy_setopt(curl.get(), CURLOPT_URL, archive.url.c_str());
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
    throw Error("cannot download ", archive.url, ": ",
                status == CURLE_WRITE_ERROR
                    ? concat("it is longer than the expected ", archive.bytes, " bytes")
                    : cause.data());
  }
  return std::move(transfer.contents);
}

void verify(const RemoteArchive& archive, const std::string& contents) {
  std::array<char, MD5_DIGEST_STRING_LENGTH> md5{};
  MD5Data(reinterpret_cast<const uint8_t*>(contents.data()), contents.size(), md5.data());
  if (archive.md5 != md5.data()) {
    throw InputError("the ", contents.size(), " bytes from ", archive.url, " have the MD5 checksum ",
                     md5.data(), " instead of ", archive.md5,
                     ", so nothing was unpacked; try again, or use another copy");
  }
}

void unpack(const std::string& contents, const std::filesystem::path& folder) {
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  const auto checked = [&](int64_t result) {
    if (result < 0) throw InputError("cannot unpack the download: ", archive_error_string(reader.get()));
    return result;
  };
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_format_tar(reader.get());
  checked(archive_read_open_memory(reader.get(), contents.data(), contents.size()));

  std::vector<char> buffer(size_t{1} << 16);
  for (archive_entry* entry = nullptr;
       checked(archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    if (archive_entry_filetype(entry) != AE_IFREG) continue;
    // Only the last part of a name is used, so no entry can reach outside the folder.
    AtomicFile file(folder / std::filesystem::path(archive_entry_pathname(entry)).filename());
    while (const int64_t count = checked(archive_read_data(reader.get(), buffer.data(), buffer.size())))
      file.write(buffer.data(), count);
    file.commit();
  }
}

}  // namespace

void download_and_unpack(const RemoteArchive& archive, const std::filesystem::path& folder,
                         const DownloadProgress& progress) {
  // The parent now, to fail before the long wait; the folder itself only once there is something to put in
  // it.
  create_folder(std::filesystem::absolute(folder).parent_path());
  const std::string contents = fetch(archive, progress);
  verify(archive, contents);
  create_folder(folder);
  unpack(contents, folder);
}

}  // namespace mantissa::data
