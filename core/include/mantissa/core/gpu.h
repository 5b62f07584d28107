#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>

#include "mantissa/core/device.h"

// The CUDA runtime as the library's own layers see it. Programs use mantissa/core/device.h.

struct CUstream_st;

namespace mantissa::detail {

using GpuStream = CUstream_st*;

/// An index that a kernel found out of range. A kernel cannot throw, so the host's next wait does.
struct IndexFault {
  void (*raise)(const IndexFault& fault);  ///< Null while there is none.
  int64_t index, position, bound;
};

/// Host memory that kernels write to, so that the host can look without waiting.
struct GpuSignals {
  IndexFault fault;
  int64_t futile_skips;
};

/// One device with one stream. All work is in that stream's order, so memory can be reused as soon as the
/// host lets go of it.
class Gpu {
 public:
  struct Properties {
    std::string name;
    int capability = 0;  ///< As 90 for sm_90.
    int ordinal = 0;
    GpuStream stream = nullptr;
    GpuSignals* signals_on_host = nullptr;
    GpuSignals* signals_on_device = nullptr;
  };
  using Run = void (*)(const void* command, GpuStream stream);

  virtual ~Gpu() = default;
  virtual const Properties& properties() const = 0;
  virtual DeviceStats stats() = 0;
  /// cuBLASLt and cuDNN fail on a thread that the runtime has not yet met.
  virtual void bind_this_thread() = 0;

  /// Each method takes it. Hold it across calls that no other thread's may come between.
  std::recursive_mutex mutex;

  /// Null if the device is full.
  virtual std::byte* allocate(int64_t bytes) = 0;
  virtual void deallocate(std::byte* block) = 0;
  virtual int64_t free_bytes() = 0;

  /// `host` may be reused as soon as this returns.
  virtual void upload(const void* host, void* device, int64_t bytes) = 0;
  virtual void download(const void* device, void* host, int64_t bytes) = 0;
  virtual void synchronize() = 0;
  /// The same, but an IndexFault is left for later.
  virtual void wait_until_idle() = 0;
  /// Waits until the device is at most eight of these calls behind. That leaves it plenty to do, and keeps
  /// its signals recent.
  virtual void keep_pace() = 0;

  /// Has `run` called with a copy of the command's bytes, which must decide everything that it launches: a
  /// graph stands in for any later commands with the same bytes.
  virtual void enqueue(Run run, const void* command, size_t bytes) = 0;
  /// Gives the next command a value through device memory, so that the value can change while the command's
  /// bytes stay the same.
  virtual const void* stage(const void* value, size_t bytes) = 0;

  /// Between these, which nest, commands wait so that they can be launched together.
  virtual void begin_graph() = 0;
  virtual void end_graph() = 0;
  /// Launches those that wait, so that other work can follow them on the stream.
  virtual void flush() = 0;
  /// Call before destroying anything that a command points to.
  virtual void forget_graphs() = 0;
};

/// Starts the GPU on first use, or throws an InputError that says why it cannot.
Gpu& gpu();

}  // namespace mantissa::detail
