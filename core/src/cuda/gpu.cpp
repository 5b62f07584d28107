#include <utility>

#include "cuda/commands.h"
#include "cuda/status.h"
#include "cuda/uploader.h"
#include "gpu_runtime.h"

#include "mantissa/core/ranks.h"

namespace mantissa::detail {
namespace {

constexpr int oldest_capability = 75;
constexpr size_t staging_bytes = size_t{1} << 16;
constexpr size_t most_waiting_bytes = size_t{1} << 24;

/// One for each of a machine's ranks. A scheduler may instead show each rank only its own.
int own_ordinal() {
  int count = 1;
  check(cudaGetDeviceCount(&count), "count the GPUs");
  return launched_ranks().local_index % count;
}

cudaDeviceProp device_properties() {
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, own_ordinal()), "describe the GPU");
  return device;
}

int capability_of(const cudaDeviceProp& device) { return 10 * device.major + device.minor; }

Gpu::Properties open_device() {
  const cudaDeviceProp device = device_properties();
  Gpu::Properties properties{
      .name = device.name, .capability = capability_of(device), .ordinal = own_ordinal()};
  check(cudaSetDevice(properties.ordinal), "select the GPU");
  check(cudaStreamCreateWithFlags(&properties.stream, cudaStreamNonBlocking), "create a stream");
  void* on_host = nullptr;
  void* on_device = nullptr;
  check(cudaHostAlloc(&on_host, sizeof(GpuSignals), cudaHostAllocMapped), "pin memory");
  check(cudaHostGetDevicePointer(&on_device, on_host, 0), "map pinned memory");
  properties.signals_on_host = new (on_host) GpuSignals{};
  properties.signals_on_device = static_cast<GpuSignals*>(on_device);
  return properties;
}

class CudaGpu final : public Gpu {
 public:
  CudaGpu() {
    check(cudaMalloc(&staging_, staging_bytes), "allocate memory");
    for (cudaEvent_t& mark : marks_)
      check(cudaEventCreateWithFlags(&mark, cudaEventDisableTiming), "create an event");
  }

  const Properties& properties() const override { return properties_; }

  DeviceStats stats() override {
    const std::lock_guard lock(mutex);
    return stats_;
  }

  void bind_this_thread() override { check(cudaSetDevice(properties_.ordinal), "select the GPU"); }

  std::byte* allocate(int64_t bytes) override {
    const std::lock_guard lock(mutex);
    void* block = nullptr;
    const cudaError_t status = cudaMalloc(&block, bytes);
    if (status == cudaErrorMemoryAllocation) {
      static_cast<void>(cudaGetLastError());
      return nullptr;
    }
    check(status, "allocate memory");
    return static_cast<std::byte*>(block);
  }

  void deallocate(std::byte* block) override {
    const std::lock_guard lock(mutex);
    forget_graphs();
    check(cudaFree(block), "free memory");
  }

  int64_t free_bytes() override {
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "measure its memory");
    return static_cast<int64_t>(free);
  }

  void upload(const void* host, void* device, int64_t bytes) override {
    const std::lock_guard lock(mutex);
    submit();
    uploader_.upload(host, device, bytes);
    ++stats_.uploads;
  }

  void download(const void* device, void* host, int64_t bytes) override {
    const std::lock_guard lock(mutex);
    submit();
    check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, properties_.stream),
          "copy from the GPU");
    ++stats_.host_reads;
    synchronize();
  }

  void synchronize() override {
    const std::lock_guard lock(mutex);
    wait();
    const IndexFault fault = std::exchange(properties_.signals_on_host->fault, {});
    if (fault.raise != nullptr) fault.raise(fault);
  }

  void wait_until_idle() override {
    const std::lock_guard lock(mutex);
    wait();
  }

  void keep_pace() override {
    const std::lock_guard lock(mutex);
    cudaEvent_t mark = marks_[marks_set_++ % marks_.size()];
    check(cudaEventSynchronize(mark), "finish its work");
    check(cudaEventRecord(mark, properties_.stream), "record an event");
  }

  void enqueue(Run run, const void* command, size_t bytes) override {
    const std::lock_guard lock(mutex);
    waiting_.append(run, command, bytes);
    if (open_graphs_ == 0 || waiting_.bytes().size() > most_waiting_bytes) submit();
  }

  const void* stage(const void* value, size_t bytes) override {
    constexpr size_t alignment = alignof(std::max_align_t);
    const std::lock_guard lock(mutex);
    if (staged_.size() + bytes > staging_bytes) submit();
    const size_t offset = staged_.size();
    staged_.append(static_cast<const char*>(value), bytes);
    staged_.resize((staged_.size() + alignment - 1) / alignment * alignment);
    return static_cast<std::byte*>(staging_) + offset;
  }

  void begin_graph() override {
    const std::lock_guard lock(mutex);
    ++open_graphs_;
  }

  void end_graph() override {
    const std::lock_guard lock(mutex);
    if (--open_graphs_ == 0) submit();
  }

  void flush() override {
    const std::lock_guard lock(mutex);
    submit();
  }

  void forget_graphs() override {
    const std::lock_guard lock(mutex);
    wait();
    graphs_.clear();
  }

 private:
  void wait() {
    submit();
    check(cudaStreamSynchronize(properties_.stream), "finish its work");
  }

  void submit() {
    // Swapped out first, so that a launch that throws leaves no command to be run twice.
    std::swap(waiting_, submitted_);
    waiting_.clear();
    if (!staged_.empty() && staged_ != staged_on_device_) {
      uploader_.upload(staged_.data(), staging_, std::ssize(staged_));
      ++stats_.uploads;
      staged_on_device_ = staged_;
    }
    staged_.clear();
    if (submitted_.count() > 1) return graphs_.launch(submitted_, properties_.stream, stats_);
    stats_.launches += submitted_.count();
    submitted_.run(properties_.stream);
  }

  Properties properties_ = open_device();
  Uploader uploader_{properties_.stream};
  CommandList waiting_, submitted_;
  GraphCache graphs_;
  int open_graphs_ = 0;
  void* staging_ = nullptr;
  std::string staged_, staged_on_device_;
  std::array<cudaEvent_t, 8> marks_{};
  size_t marks_set_ = 0;
  DeviceStats stats_;
};

}  // namespace

std::string find_gpu_obstacle() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "no NVIDIA driver is installed";
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess)
    return cudaGetErrorString(status);
  if (count == 0) return "the driver sees no GPU";
  const cudaDeviceProp device = device_properties();
  if (capability_of(device) >= oldest_capability) return {};
  return concat("the ", device.name, " is sm_", capability_of(device), ", and sm_", oldest_capability,
                " is the oldest that works");
}

std::unique_ptr<Gpu> start_gpu() { return std::make_unique<CudaGpu>(); }

}  // namespace mantissa::detail
