#include "trainers/images/image_memory.h"

#include <unistd.h>

#include <fstream>

#include "mantissa/core/ranks.h"

namespace mantissa::apps {
namespace {

/// The machine's, or its container's if that is less.
int64_t memory_bytes() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* file : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace

std::optional<int64_t> max_decoded_bytes(const TrainFlags& flags) {
  if (flags.random_resized_crop && flags.stream == false)
    throw InputError("--random-resized-crop crops image files at their own size, so it excludes --no-stream");
  if (flags.stream == false) return {};
  // The other half is for the model, and each rank on this machine loads the whole set.
  return flags.stream == true || flags.random_resized_crop ? 0 : memory_bytes() / 2 / ranks().local_count;
}

}  // namespace mantissa::apps
