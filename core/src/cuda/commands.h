#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <unordered_map>

#include "mantissa/core/gpu.h"

namespace mantissa::detail {

/// Commands in order, as one string of bytes. Equal strings launch equal work.
class CommandList {
 public:
  void append(Gpu::Run runner, const void* command, size_t bytes);
  /// Launches each command by itself.
  void run(cudaStream_t stream) const;

  const std::string& bytes() const { return bytes_; }
  int64_t count() const { return count_; }
  /// Keeps the memory, for the next step's commands.
  void clear();

 private:
  std::string bytes_;
  int64_t count_ = 0;
};

/// Turns command lists that recur into CUDA graphs. A graph is found by the list's bytes, which hold every
/// address and argument, so it never replays work that the host did not just ask for.
class GraphCache {
 public:
  void launch(const CommandList& commands, cudaStream_t stream, DeviceStats& stats);
  void clear() { entries_.clear(); }

 private:
  using Graph = std::unique_ptr<CUgraphExec_st, cudaError_t (*)(cudaGraphExec_t)>;
  struct Entry {
    Graph graph{nullptr, cudaGraphExecDestroy};  ///< Null for a list that has been seen once.
    uint64_t last_use = 0;
  };

  static Graph capture(const CommandList& commands, cudaStream_t stream);

  std::unordered_map<std::string, Entry> entries_;
  uint64_t uses_ = 0;
};

}  // namespace mantissa::detail
