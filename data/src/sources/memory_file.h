#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "mantissa/core/error.h"

namespace mantissa::data {

/// A descriptor for bytes in memory, for a library that reads only files.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents) {
    for (int64_t done = 0, count = 0; done < std::ssize(contents); done += count) {
      count = pwrite(descriptor_, contents.data() + done, contents.size() - done, done);
      if (count > 0) continue;
      close(descriptor_);
      throw std::bad_alloc();
    }
  }
  ~MemoryFile() { close(descriptor_); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  int descriptor() const { return descriptor_; }
  std::string path() const { return concat("/proc/self/fd/", descriptor_); }

 private:
  int descriptor_ = memfd_create("mantissa", MFD_CLOEXEC);
};

}  // namespace mantissa::data
