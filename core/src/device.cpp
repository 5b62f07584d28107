#include "mantissa/core/device.h"

#include <utility>

#include "gpu_runtime.h"

#include "mantissa/core/error.h"

namespace mantissa {

using detail::gpu;

detail::Gpu& detail::gpu() {
  // Never destroyed: static tensors may outlive it, and CUDA may have shut down by then.
  static Gpu* const started = [] {
    require_available(Device::cuda);
    return start_gpu().release();
  }();
  thread_local bool is_bound = false;
  if (!std::exchange(is_bound, true)) started->bind_this_thread();
  return *started;
}

std::string to_string(Device device) { return device == Device::cpu ? "cpu" : "cuda"; }

std::string device_name(Device device) {
  if (device == Device::cpu) return to_string(device);
  return concat(gpu().properties().name, ", sm_", gpu().properties().capability);
}

std::string why_unavailable(Device device) {
  if (device == Device::cpu) return {};
  static const std::string obstacle = detail::find_gpu_obstacle();
  return obstacle;
}

bool is_available(Device device) { return why_unavailable(device).empty(); }

void require_available(Device device) {
  if (!is_available(device))
    throw InputError("cannot use the device ", device, ": ", why_unavailable(device), "; use the cpu");
}

void synchronize(Device device) {
  if (device != Device::cpu) gpu().synchronize();
}

void run_as_graph(Device device, const std::function<void()>& work) {
  if (device == Device::cpu) return work();
  gpu().begin_graph();
  try {
    work();
  } catch (...) {
    gpu().end_graph();
    throw;
  }
  gpu().end_graph();
}

DeviceStats device_stats(Device device) { return device == Device::cpu ? DeviceStats() : gpu().stats(); }

}  // namespace mantissa
