#include "cuda/commands.h"

#include <algorithm>
#include <cstring>

#include "cuda/status.h"

#include "mantissa/core/messages.h"

namespace mantissa::detail {
namespace {

struct Header {
  Gpu::Run run;
  size_t bytes;
};

constexpr size_t most_graphs = 64;

}  // namespace

void CommandList::append(Gpu::Run runner, const void* command, size_t bytes) {
  const Header header{runner, bytes};
  bytes_.append(reinterpret_cast<const char*>(&header), sizeof header);
  bytes_.append(static_cast<const char*>(command), bytes);
  ++count_;
}

void CommandList::run(cudaStream_t stream) const {
  Header header{};
  for (size_t at = 0; at < bytes_.size(); at += sizeof header + header.bytes) {
    std::memcpy(&header, &bytes_[at], sizeof header);
    header.run(&bytes_[at + sizeof header], stream);
  }
}

void CommandList::clear() {
  bytes_.clear();
  count_ = 0;
}

GraphCache::Graph GraphCache::capture(const CommandList& commands, cudaStream_t stream) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "begin a graph");
  std::exception_ptr failure;
  try {
    commands.run(stream);
  } catch (...) {
    // The stream is unusable until the capture has ended.
    failure = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(stream, &captured);
  const std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)> owner(captured, cudaGraphDestroy);
  check(ended, concat("capture the step as a graph (", OptionName::no_graph, " runs without one)"));
  if (failure) std::rethrow_exception(failure);
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiateWithFlags(&graph, captured, 0), "build the step's graph");
  return {graph, cudaGraphExecDestroy};
}

void GraphCache::launch(const CommandList& commands, cudaStream_t stream, DeviceStats& stats) {
  const auto [found, is_new] = entries_.try_emplace(commands.bytes());
  Entry& entry = found->second;
  entry.last_use = ++uses_;
  if (is_new) {
    if (entries_.size() > most_graphs)
      entries_.erase(
          std::ranges::min_element(entries_, {}, [](const auto& each) { return each.second.last_use; }));
    // It may never recur. Running it plainly also lets the libraries load their kernels outside a capture.
    stats.launches += commands.count();
    return commands.run(stream);
  }
  if (!entry.graph) {
    try {
      entry.graph = capture(commands, stream);
    } catch (const Error&) {
      // The host already takes this work for done.
      commands.run(stream);
      throw;
    }
    ++stats.captures;
  }
  check(cudaGraphLaunch(entry.graph.get(), stream), "launch the step's graph");
  ++stats.replays;
}

}  // namespace mantissa::detail
