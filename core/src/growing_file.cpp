#include "mantissa/core/growing_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "mantissa/core/error.h"

namespace mantissa {

GrowingFile::GrowingFile(std::filesystem::path path, OptionName place)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) {
    if (errno == ENOSPC || errno == EDQUOT) fail(errno);
    throw InputError("cannot write ", path_, ": ", std::generic_category().message(errno),
                     "; choose another ", place);
  }
  // A file system that has no locks fails otherwise, and is used without one.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(descriptor_);
    throw InputError(path_.parent_path(), " is in use by another run; let that end, or choose another ",
                     place);
  }
}

GrowingFile::~GrowingFile() { close(descriptor_); }

int64_t GrowingFile::size() const { return lseek(descriptor_, 0, SEEK_END); }

void GrowingFile::keep_first(int64_t bytes) const {
  if (bytes < size() && ftruncate(descriptor_, std::max<int64_t>(bytes, 0)) != 0) fail(errno);
}

void GrowingFile::append(std::string_view text) const {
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

void GrowingFile::sync() const {
  if (fdatasync(descriptor_) != 0) fail(errno);
}

void GrowingFile::fail(int cause) const {
  throw Error("cannot write ", path_, ": ", std::generic_category().message(cause));
}

}  // namespace mantissa
