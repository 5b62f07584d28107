#include "log_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "mantissa/core/error.h"
#include "mantissa/core/messages.h"

namespace mantissa::train {

LogFile::LogFile(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) {
    if (errno == ENOSPC || errno == EDQUOT) fail(errno);
    throw InputError("cannot write ", path_, ": ", std::generic_category().message(errno),
                     "; choose another ", OptionName::run_folder);
  }
  // A file system that has no locks fails otherwise, and is used without one.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(descriptor_);
    throw InputError(path_.parent_path(), " is in use by another run; let that end, or choose another ",
                     OptionName::run_folder);
  }
}

LogFile::~LogFile() { close(descriptor_); }

int64_t LogFile::size() const { return lseek(descriptor_, 0, SEEK_END); }

void LogFile::keep_first(int64_t bytes) const {
  if (bytes < size() && ftruncate(descriptor_, std::max<int64_t>(bytes, 0)) != 0) fail(errno);
}

void LogFile::append(std::string_view text) const {
  const int64_t before = size();
  while (!text.empty()) {
    const ssize_t count = write(descriptor_, text.data(), text.size());
    if (const int cause = errno; count < 0) {
      keep_first(before);
      fail(cause);
    }
    text.remove_prefix(count);
  }
}

void LogFile::sync() const {
  if (fdatasync(descriptor_) != 0) fail(errno);
}

void LogFile::fail(int cause) const {
  throw Error("cannot write ", path_, ": ", std::generic_category().message(cause));
}

}  // namespace mantissa::train
