#include "mantissa/data/download.h"

#include <curl/curl.h>
#include <md5.h>

#include <algorithm>
#include <array>
#include <memory>
#include <thread>

#include "sources/archives.h"

#include "mantissa/core/error.h"
#include "mantissa/core/file.h"
#include "mantissa/core/growing_file.h"

namespace mantissa::data {
namespace {

namespace fs = std::filesystem;

/// The most attempts in a row on one URL that receive nothing new.
constexpr int most_failures = 4;
constexpr long patience_seconds = 60;
/// If a URL stays under this speed for this long, the next mirror is tried.
constexpr long fair_bytes_per_second = 300'000, slow_seconds = 15;

/// It drops the query too, which may hold an access key.
std::string without_credentials(const std::string& url) {
  const std::string hidden =
      url.find("://") == std::string::npos ? url.substr(url.rfind('@') + 1) : without_passwords(url);
  return hidden.substr(0, hidden.find('?'));
}

const fs::path& ensure_folder(const fs::path& folder) {
  create_folder(folder);
  return folder;
}

class Download {
 public:
  /// The partial file is named for the checksum, so that any mirror can resume another's download.
  Download(const fs::path& folder, const RemoteFile& file, const DownloadProgress& progress)
      : file_(file),
        is_new_folder_(!is_taken(folder)),
        progress_(progress),
        partial_(ensure_folder(folder) / concat(file.md5, ".mantissa-partial"), OptionName::data_path) {}
  ~Download() {
    std::error_code ignored;
    if (partial_.size() == 0) fs::remove(partial_.path(), ignored);
    if (is_new_folder_) fs::remove(partial_.path().parent_path(), ignored);  // Only if it is empty.
  }
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;

  /// Calls `keep` with the checked contents.
  void run(const std::function<void(const std::string&)>& keep) {
    std::vector<std::string> urls{file_.url};
    urls.insert(urls.end(), file_.mirrors.begin(), file_.mirrors.end());
    std::optional<std::string> contents;
    for (size_t i = 0; !contents && i < urls.size(); ++i) {
      const bool may_give_way = i < file_.mirrors.size();
      contents = fetch_checked(urls[i], may_give_way);
      // A slow mirror is better than none.
      if (may_give_way && status_ == CURLE_OPERATION_TIMEDOUT) urls.push_back(std::string(urls[i]));
    }
    if (!contents && has_wrong_copy_)
      throw InputError(join(faults_, "; "), "; try again, or use another copy");
    if (!contents)
      throw Error(join(faults_, "; "), partial_.size() > 0 ? "; try again to go on from there" : "");
    keep(*contents);
    partial_.keep_first(0);
  }

 private:
  std::optional<std::string> fetch_checked(const std::string& url, bool may_give_way) {
    shown_ = without_credentials(url);
    const bool is_resumed = partial_.size() > 0;
    if (!fetch(url, may_give_way)) return {};
    std::string contents = read_text_file(partial_.path(), partial_.size());
    std::array<char, MD5_DIGEST_STRING_LENGTH> md5{};
    MD5Data(reinterpret_cast<const uint8_t*>(contents.data()), contents.size(), md5.data());
    if (file_.md5 == md5.data()) return contents;
    partial_.keep_first(0);
    if (is_resumed) return fetch_checked(url, may_give_way);
    has_wrong_copy_ = true;
    faults_.push_back(concat("the ", contents.size(), " bytes from ", shown_, " have the MD5 checksum ",
                             md5.data(), " instead of ", file_.md5, ", so they were not kept"));
    return {};
  }

  bool fetch(const std::string& url, bool may_give_way) {
    int64_t furthest = partial_.size();
    for (int failures = 0; partial_.size() < file_.bytes;) {
      request(url, may_give_way);
      if (status_ == CURLE_OK) break;
      const bool refused_range =
          status_ == CURLE_RANGE_ERROR || status_ == CURLE_BAD_DOWNLOAD_RESUME || answer_ == 416;
      const bool starts_again = refused_range && partial_.size() > 0;
      if (starts_again || status_ == CURLE_WRITE_ERROR) partial_.keep_first(0);
      if (starts_again) continue;
      failures = partial_.size() > furthest ? 0 : failures + 1;
      furthest = std::max(furthest, partial_.size());
      if (failures >= most_failures || !may_pass() || (may_give_way && status_ == CURLE_OPERATION_TIMEDOUT)) {
        faults_.push_back(concat("cannot download ", shown_, ": ", cause()));
        return false;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(300 * failures * failures));
    }
    return true;
  }

  void request(const std::string& url, bool may_give_way) {
    const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
    const long seconds = may_give_way ? slow_seconds : patience_seconds;
    curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl.get(), CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(partial_.size()));
    curl_easy_setopt(curl.get(), CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl.get(), CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl.get(), CURLOPT_CONNECTTIMEOUT, seconds);
    curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_LIMIT, may_give_way ? fair_bytes_per_second : 1L);
    curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_TIME, seconds);
    curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, this);
    status_ = curl_easy_perform(curl.get());
    if (write_fault_) std::rethrow_exception(write_fault_);
    curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &answer_);
  }

  static size_t receive(const char* bytes, size_t /*one*/, size_t count, void* context) {
    auto& self = *static_cast<Download*>(context);
    if (self.partial_.size() + static_cast<int64_t>(count) > self.file_.bytes) return 0;
    try {
      self.partial_.append({bytes, count});
    } catch (const Error&) {
      self.write_fault_ = std::current_exception();
      return 0;
    }
    if (self.progress_) self.progress_(self.shown_, self.partial_.size(), self.file_.bytes);
    return count;
  }

  /// Whether the last request's error is transient.
  bool may_pass() const {
    if (status_ == CURLE_HTTP_RETURNED_ERROR) return answer_ >= 500 || answer_ == 408 || answer_ == 429;
    constexpr std::array lasting{CURLE_WRITE_ERROR,
                                 CURLE_URL_MALFORMAT,
                                 CURLE_UNSUPPORTED_PROTOCOL,
                                 CURLE_TOO_MANY_REDIRECTS,
                                 CURLE_PEER_FAILED_VERIFICATION,
                                 CURLE_FILE_COULDNT_READ_FILE};
    return std::ranges::count(lasting, status_) == 0;
  }

  /// libcurl's detailed message may quote the URL.
  std::string cause() const {
    if (status_ == CURLE_WRITE_ERROR) return concat("it is longer than the expected ", file_.bytes, " bytes");
    return status_ == CURLE_HTTP_RETURNED_ERROR ? concat("the server answered ", answer_)
                                                : curl_easy_strerror(status_);
  }

  const RemoteFile& file_;
  bool is_new_folder_;
  const DownloadProgress& progress_;
  GrowingFile partial_;
  std::string shown_;
  CURLcode status_ = CURLE_OK;
  long answer_ = 0;
  std::exception_ptr write_fault_;
  std::vector<std::string> faults_;
  bool has_wrong_copy_ = false;
};

void write_unless_there(const fs::path& file, const std::string& contents) {
  if (!is_taken(file)) return write_text_file(file, contents);
  if (!has_contents(file, contents))
    throw InputError(file,
                     " differs from the one that was downloaded; move it away and try again, which will not "
                     "fetch it anew");
}

}  // namespace

void download_and_unpack(const RemoteFile& archive, const fs::path& folder,
                         const DownloadProgress& progress) {
  Download(folder, archive, progress).run([&](const std::string& contents) {
    read_archive(without_credentials(archive.url), contents, [&](const ArchiveMember& member) {
      // Only the last part of a name is used, so no member can reach outside the folder.
      if (!member.contents.empty()) write_unless_there(folder / member.name.filename(), member.contents);
    });
  });
}

void download_file(const RemoteFile& file, const fs::path& path, const DownloadProgress& progress) {
  const fs::path folder = fs::absolute(path).parent_path();
  Download(folder, file, progress).run([&](const std::string& contents) {
    write_unless_there(path, contents);
  });
}

}  // namespace mantissa::data
