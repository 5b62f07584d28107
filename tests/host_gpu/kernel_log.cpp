#include "host_gpu/kernel_log.h"

#include <cxxabi.h>

#include <cstdlib>
#include <cstring>
#include <list>
#include <memory>
#include <set>

#include "host_gpu/ledger.h"

namespace host_gpu {

struct KnownKernel {
  std::string name;
  bool has_run = false;
};

namespace {

void require_all_kernels_ran();

std::list<KnownKernel>& known_kernels() {
  static auto* const kernels = [] {
    if (std::getenv("HOST_GPU_ALL_KERNELS") != nullptr) std::atexit(require_all_kernels_ran);
    return new std::list<KnownKernel>;
  }();
  return *kernels;
}

void require_all_kernels_ran() {
  std::string idle;
  for (const KnownKernel& kernel : known_kernels()) idle += kernel.has_run ? "" : "\n  " + kernel.name;
  require(idle.empty(), "the tests run every kernel, but not" + idle);
}

std::string short_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  std::string name = demangled.get();
  for (const std::string_view scope : {"mantissa::", "ops::", "cuda::"}) {
    for (size_t at = name.find(scope); at != std::string::npos; at = name.find(scope))
      name.erase(at, scope.size());
  }
  return name;
}

/// The size of the allocations that the arguments point into. Where a kernel takes a part of one, it is too
/// much.
int64_t bytes_in_reach(const std::vector<const void*>& words) {
  std::set<std::pair<const void*, size_t>> blocks;
  for (const void* word : words) blocks.insert(block_around(word));
  int64_t bytes = 0;
  for (const auto& [start, size] : blocks) bytes += static_cast<int64_t>(size);
  return bytes;
}

}  // namespace

KnownKernel& add_kernel(const std::type_info& type) {
  return known_kernels().emplace_back(KnownKernel{short_name(type)});
}

void submit_kernel(KnownKernel& kernel, const void* arguments, size_t bytes, cudaStream_t stream,
                   void (*run)(const void* arguments, int64_t i), int64_t count) {
  std::vector<const void*> words(bytes / sizeof(void*));
  std::memcpy(static_cast<void*>(words.data()), arguments, bytes);
  kernel.has_run = true;
  if (is_dry()) count_launch({kernel.name, bytes_in_reach(words)});
  submit(stream, [words = std::move(words), run, count] {
    for (int64_t i = count - 1; i >= 0; --i) run(static_cast<const void*>(words.data()), i);
  });
}

}  // namespace host_gpu
