// The CUDA runtime's functions that the library calls.

#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "host_gpu/machine.h"

using namespace host_gpu;
using Work = std::vector<std::function<void()>>;

// NOLINTBEGIN(readability-identifier-naming): the vendor chose these names.
struct CUstream_st {
  std::deque<std::function<void()>> waiting;
  uint64_t finished = 0;
  std::optional<Work> capture;
};
struct CUevent_st {
  uint64_t follows = 0;
  bool is_on_side_stream = false;
};
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st {
  std::shared_ptr<const Work> work;  ///< A launch outlives the handle.
};

namespace {

thread_local bool has_context = false;

CUstream_st& the_stream() {
  static auto* const stream = new CUstream_st;
  return *stream;
}

/// For reductions. Its work runs only when the main stream is made to wait for it.
CUstream_st& side_stream() {
  static auto* const stream = new CUstream_st;
  return *stream;
}
uint64_t side_stream_follows = 0;

std::map<const char*, size_t>& pinned() {
  static auto* const blocks = new std::map<const char*, size_t>;
  return *blocks;
}

bool is_pinned(const void* address, size_t bytes) {
  const auto* first = static_cast<const char*>(address);
  auto block = pinned().upper_bound(first);
  return block != pinned().begin() && (--block, first + bytes <= block->first + block->second);
}

uint64_t submitted() { return the_stream().finished + the_stream().waiting.size(); }

cudaError_t run_until(uint64_t count, std::string_view call) {
  require_no_capture(call);
  CUstream_st& stream = the_stream();
  if (stream.finished >= count) return cudaSuccess;
  with_device_memory([&] {
    for (; stream.finished < count; ++stream.finished, stream.waiting.pop_front()) stream.waiting.front()();
  });
  return cudaSuccess;
}

}  // namespace

void host_gpu::submit(cudaStream_t stream, std::function<void()> work) {
  require(stream == &the_stream(), "all work goes to the library's one stream");
  require(has_context, "a thread selects the device before it launches");
  if (is_dry()) return;
  if (stream->capture) return stream->capture->push_back(std::move(work));
  stream->waiting.push_back(std::move(work));
}

void host_gpu::submit_beside(cudaStream_t stream, std::function<void()> work) {
  require(stream == &side_stream(), "a reduction has a stream of its own");
  require(side_stream_follows == submitted(), "a reduction waits for the kernels before it");
  stream->waiting.push_back(std::move(work));
}

void host_gpu::require_no_capture(std::string_view call) {
  require(!the_stream().capture, std::string(call) + " is not called during a capture");
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t /*error*/) { return "an error of the stand-in"; }

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = device_count();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  require(device >= 0 && device < device_count(), "a selected device exists");
  selected_device() = device;
  has_context = true;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int /*device*/) {
  *prop = {.name = "host stand-in"};
  prop->major = is_old() ? 7 : 9;
  prop->minor = is_old() ? 5 : 0;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  require_no_capture("cudaMalloc");
  *devPtr = allocate(size);
  return *devPtr != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* devPtr) {
  run_until(submitted(), "cudaFree");
  deallocate(devPtr);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = free_bytes();
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned /*flags*/) {
  *pHost = new char[size];
  pinned()[static_cast<char*>(*pHost)] = size;
  return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned /*flags*/) {
  require(is_pinned(pHost, 1), "only pinned memory is mapped");
  *pDevice = pHost;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  require_no_capture("a copy from or to the host");
  const bool is_upload = kind == cudaMemcpyHostToDevice;
  require(!is_upload || is_pinned(src, count), "an upload that does not block comes from pinned memory");
  require_on_device(is_upload ? dst : src, static_cast<int64_t>(count), "a copy");
  if (is_dry() && kind == cudaMemcpyDeviceToHost) std::memset(dst, 0, count);
  submit(stream, [=] { std::memcpy(dst, src, count); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned /*flags*/) {
  *pStream = &the_stream();
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned /*flags*/, int /*priority*/) {
  *pStream = &side_stream();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  require_no_capture("cudaStreamWaitEvent");
  require(event->is_on_side_stream == (stream == &the_stream()), "a stream waits for the other one");
  if (stream == &side_stream()) {
    side_stream_follows = event->follows;
    return cudaSuccess;
  }
  for (auto& work : std::exchange(side_stream().waiting, {})) submit(stream, std::move(work));
  // At once, or a rank that next waits for the host would leave the others waiting for its part.
  return run_until(submitted(), "cudaStreamWaitEvent");
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  return run_until(submitted(), "cudaStreamSynchronize");
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  require_no_capture("cudaEventRecord");
  *event = {submitted(), stream == &side_stream()};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return run_until(event->follows, "cudaEventSynchronize");
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  require_no_capture("cudaStreamBeginCapture");
  stream->capture.emplace();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  if (!stream->capture) return cudaErrorIllegalState;
  *pGraph = new CUgraph_st{std::move(*stream->capture)};
  stream->capture.reset();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *pGraphExec = new CUgraphExec_st{std::make_shared<Work>(graph->work)};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  submit(stream, [work = graphExec->work] {
    for (const auto& node : *work) node();
  });
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  delete graphExec;
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming)
